"""The database, the journal and content-addressed blobs."""
