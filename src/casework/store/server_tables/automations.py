"""Automations, channels and notifications."""
