"""Remote commands: the client sends its arguments, and the server runs the same command."""
