"""Bundles and the catalogue."""
