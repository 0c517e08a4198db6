"""pytest fixtures."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from casework.testing.models import ACTIVE
from casework.testing.projects import Project


@pytest.fixture
def project(tmp_path: Path) -> Iterator[Project]:
    """An empty project with a scripted model and a database of its own."""
    made = Project(tmp_path / "project")
    yield made
    del ACTIVE[str(made.folder)]
