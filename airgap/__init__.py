"""Crossing an air gap."""
