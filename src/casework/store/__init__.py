"""The database, its keys, the journal and its blobs."""
