"""Applied settings: one versioned document in the database."""
