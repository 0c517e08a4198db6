"""One use case at one route. The server's route and the client's request are both made from its signature."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Operation:
    """Of the use case's parameters after the deployment and the acting user:

    - one that `path` names comes from the path;
    - `to: Path` is a file that the use case writes, which becomes the response;
    - any other `Path` is a file or a folder that the caller uploads;
    - the rest come from the query for GET and DELETE, and else from the body.
    """

    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    """Under /api/v1."""
    use_case: Callable[..., Awaitable[Any]]
    hidden: tuple[str, ...] = ()
    """Parameters that no caller can set."""
