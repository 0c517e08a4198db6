"""Automations and channels."""

from casework.api.operation import Operation

OPERATIONS: list[Operation] = []
