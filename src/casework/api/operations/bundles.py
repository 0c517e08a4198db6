"""Bundles and the catalogue."""

from casework.api.operation import Operation

OPERATIONS: list[Operation] = []
