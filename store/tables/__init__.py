"""The queries, in a module for each table or group of them."""
