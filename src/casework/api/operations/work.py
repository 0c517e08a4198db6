"""Runs, cases, the inbox and the audit trail."""

from casework.api.operation import Operation

OPERATIONS: list[Operation] = []
