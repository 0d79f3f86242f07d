"""Typed settings: loading and validation."""
