"""The project folder, read into a release."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from casework.definitions.base import validated
from casework.definitions.release import Release, attachments, beside
from casework.definitions.scenario import Scenario
from casework.definitions.source import Source, decode, parse_yaml
from casework.errors import DefinitionError, UsageError

MAX_FILES = 20_000
MAX_BYTES = 200 * 1024 * 1024

_FOLDERS = {"agents": (".md",), "workflows": (".yaml", ".py"), "tools": (".yaml", ".py"), "checks": (".yaml", ".py")}
_NOT_BUILT = ("automations", "channels")


def require_project(folder: Path) -> None:
    if not (folder / "casework.yaml").is_file():
        raise UsageError(
            f"There is no casework.yaml in {folder}. Give -C DIR, or start a project with `casework init DIR`."
        )


def read_folder(folder: Path) -> Release:
    require_project(folder)
    files: dict[str, bytes] = {}
    size = 0

    def take(path: str) -> None:
        nonlocal size
        if path.startswith(("../", "/")) or path in files or not (folder / path).is_file():
            return  # if a definition names it, the references say that it is missing
        size += (folder / path).stat().st_size
        if size > MAX_BYTES or len(files) >= MAX_FILES:
            raise DefinitionError(f"{path}:1: a project holds at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MB.")
        files[path] = (folder / path).read_bytes()
        for name in _named_by(path, files[path]):
            take(name)

    for path in _definitions(folder):
        take(path)
    return Release(files)


def read_scenarios(folder: Path) -> dict[str, tuple[Scenario, Source]]:
    found, problems = {}, []
    for path in _listed(folder, "scenarios", (".yaml",)):
        try:
            source = parse_yaml(path, decode(path, (folder / path).read_bytes()))
            found[Path(path).stem] = validated(Scenario, source), source
        except DefinitionError as error:
            problems.append(str(error))
    if problems:
        raise DefinitionError("\n".join(problems))
    return found


def _definitions(folder: Path) -> Iterator[str]:
    yield from ("casework.yaml", "policy.yaml", "casework.lock")
    if (folder / "policy.yml").exists():
        raise DefinitionError("policy.yml:1: Casework reads policy.yaml. Rename the file.")
    for name, suffixes in _FOLDERS.items():
        yield from _listed(folder, name, suffixes)
    for name in ("skills", "knowledge"):
        yield from _tree(folder, name)
    for name in _NOT_BUILT:
        for path in _listed(folder, name, (".yaml",)):
            raise DefinitionError(f"{path}:1: this version of Casework has no {name}. Remove the file.")


def _listed(folder: Path, name: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    for path in sorted((folder / name).glob("[!.]*")):
        if path.suffix in suffixes:
            yield f"{name}/{path.name}"
        elif path.suffix.lower() in (*suffixes, ".yml") and not _is_attached(folder, name, path.name):
            raise DefinitionError(f"{name}/{path.name}:1: Casework reads only {suffixes[0]} files here. Rename it.")


def _is_attached(folder: Path, name: str, file: str) -> bool:
    return any(file in attachments(path.name, path.read_bytes()) for path in (folder / name).glob("*.yaml"))


def _tree(folder: Path, name: str) -> Iterator[str]:
    for root, folders, files in os.walk(folder / name):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in ("__pycache__", "__MACOSX"))
        for entry in (*folders, *sorted(files)):
            path = Path(root, entry)
            relative = path.relative_to(folder).as_posix()
            if path.is_symlink():
                raise DefinitionError(f"{relative}:1: a link could lead out of the project. Put the file itself here.")
            if not entry.startswith(".") and entry != "Thumbs.db" and relative.count("/") > 1 and path.is_file():
                yield relative


def _named_by(path: str, data: bytes) -> list[str]:
    """The other files that a file may need: its attachments, the Python files it names, the modules it imports."""
    folder, text = posixpath.dirname(path), data.decode(errors="replace")
    if folder.split("/")[0] in ("skills", "knowledge"):
        return []
    if path.endswith(".py"):
        modules = re.findall(r"^\s*(?:from|import)\s+(\w+)", text, re.MULTILINE)
        return [beside(place, f"{module}.py") for module in modules for place in (folder, "")]
    named = re.findall(r"\b(?:python|module|script):\s*[\"']?([\w./-]+\.py)\b", text) if path.endswith(".yaml") else []
    return [beside(folder, name) for name in [*named, *attachments(path, data)]]
