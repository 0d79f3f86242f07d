"""Typed settings: loading and validation."""

VERSION = "0.1.0"
