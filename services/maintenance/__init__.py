"""Backup, check, repair and import."""
