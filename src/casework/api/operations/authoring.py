"""Drafts, reviews and releases."""

from casework.api.operation import Operation

OPERATIONS: list[Operation] = []
