"""Crossing an air gap: prefetching, bundles, and what the far side missed."""
