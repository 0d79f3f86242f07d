"""Fetching, caching and refreshing an upstream's pages."""
