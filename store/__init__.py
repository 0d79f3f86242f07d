"""Everything that persists, and all SQL."""
