"""Exporting and importing signed bundles."""
