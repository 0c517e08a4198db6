"""Drafts, reviews and what has been published."""
