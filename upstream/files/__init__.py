"""Downloading and caching an upstream's files."""
