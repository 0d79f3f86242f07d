"""Bringing files in from a directory or from another server."""
