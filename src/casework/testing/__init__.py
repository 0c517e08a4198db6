"""Helpers for testing a Casework project with pytest. Casework's own tests use the same ones.

Put `pytest_plugins = ["casework.testing"]` in conftest.py for the `project` fixture.
"""

from casework.testing.fixtures import project
from casework.testing.models import ScriptedModel, call, handoff
from casework.testing.projects import Project, Result

__all__ = ["Project", "Result", "ScriptedModel", "call", "handoff", "project"]
