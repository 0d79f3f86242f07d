"""Moving in and keeping safe: importing a directory, backups, and checking the store."""
