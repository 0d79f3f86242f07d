"""The model and the wire formats. Nothing here does I/O."""
