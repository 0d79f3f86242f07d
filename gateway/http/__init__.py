"""What all HTTP routes share: connections, routing and the response cache."""
