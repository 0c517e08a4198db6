"""Providers, prices and the messages that they exchange."""
