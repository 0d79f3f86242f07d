"""Sending events to the receivers that the settings name."""
