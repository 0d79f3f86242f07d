"""The operations that commands, the API and the web pages share."""
