"""Drafts, reviews and publishing, and moving a folder to and from a server."""
