"""People, groups, keys and secrets."""

from casework.api.operation import Operation

OPERATIONS: list[Operation] = []
