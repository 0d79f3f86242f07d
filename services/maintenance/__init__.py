"""Backup, check and repair."""
