"""Followers, which copy another index."""
