"""What a person asks for, written once for commands, the API and web pages."""
