"""The filters of the list of all runs' cases, which its command, its route, its client method and its export share."""

from typing_extensions import TypedDict


class CaseFilter(TypedDict, total=False):
    """Which cases are wanted. What is empty or left out does not narrow them."""

    workflow: str
    search: str
    """Words that a case's id, title and keys must all hold, whole or as a word's start."""
    overdue: bool
    outcome: str
    status: str
    since: str
    """With `until`, when they were received, as for a report."""
    until: str
