"""Our own packages: uploads and what happens to them afterwards."""
