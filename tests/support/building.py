"""The builder, as the catalogue installs it, on a script."""

import json

from casework.testing import call

INSTRUCTIONS = "You are the builder."
CHASER = {
    "name": "chaser",
    "description": "Chases missing bills.",
    "instructions": "You are chaser. Ask for the bill.",
    "tools": ["office.lookup"],
}


def install(project):
    installed = project("bundle", "install", "catalogue:builder")
    assert installed.code == 0, installed.err


def tool(name, /, **args):
    return call(f"authoring.{name}", **args)


def results(model):
    """What the builder's tools gave it in its last turn."""
    return [json.loads(text) for text in model.seen(INSTRUCTIONS)[-1].results]
