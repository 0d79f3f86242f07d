"""Composing indexes, and filtering them by policy."""
