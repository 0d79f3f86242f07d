"""What everything shares, with no I/O."""

VERSION = "0.1.0"
