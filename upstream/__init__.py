"""The cached index."""
