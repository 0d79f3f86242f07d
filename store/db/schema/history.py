"""The tables of who downloaded what, and of exposures."""
