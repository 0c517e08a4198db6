"""The insurer's provider directory. In real use this would be an `openapi` or `mcp` toolset."""

from casework import tool

DIRECTORY = (
    "Sample Valley Clinic",
    "Placeholder Family Practice",
    "Fictional Falls Hospital",
    "Mock Harbor Urgent Care",
    "Imaginary Hills Medical Group",
    "Pretend Point Surgery",
)
PAYMENTS_ON_HOLD = ("Pretend Point Surgery",)


@tool
def find_provider(name: str) -> dict[str, str | bool] | None:
    """Look a provider up by its full name. The result is empty if it is not in the directory."""
    for listed in DIRECTORY:
        if listed.casefold().split() == name.casefold().split():
            return {"name": listed, "payments_on_hold": listed in PAYMENTS_ON_HOLD}
    return None
