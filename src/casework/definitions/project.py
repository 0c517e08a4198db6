"""Whether a folder is a project. Every command asks, so this imports no definition."""

from pathlib import Path

from casework.errors import UsageError


def require_project(folder: Path) -> None:
    if not (folder / "casework.yaml").is_file():
        raise UsageError(
            f"There is no casework.yaml in {folder}. Give -C DIR, or start a project with `casework init DIR`."
        )
