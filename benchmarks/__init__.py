"""Measuring wheelgate, beside its peers and alone. docs/performance.md has the method."""
