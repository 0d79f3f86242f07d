"""Fetching all that a project needs."""
