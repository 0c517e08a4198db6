"""Automations and channels."""

from casework.api.operation import Operation
from casework.service.automation import automations

OPERATIONS: list[Operation] = [Operation("GET", "/automations", automations.list_automations)]
