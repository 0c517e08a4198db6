"""Exporting, installing and removing the bundles of a project folder, with no server and no database."""

import io
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from dotenv.parser import parse_stream

from casework.definitions.base import Definition, Key, validated
from casework.definitions.bundle_parts import is_file
from casework.definitions.bundle_plan import Consent, Home, Installed
from casework.definitions.folder import is_safe, pick
from casework.definitions.project import require_project
from casework.definitions.rewriting import dump
from casework.definitions.source import decode, parse_yaml
from casework.errors import Conflict, UsageError
from casework.service.bundling import bundle_plans
from casework.service.bundling.bundle_plans import Proposal, Request
from casework.values import JsonObject

RECORD = "bundles.lock"
STAGE = ".casework-install"
_HEADER = "# Written by `casework bundle`: what each bundle owns, and where it came from.\n"
_PRIVATE = {".gitignore": b".casework/\n.env\n"}


class _Record(Definition):
    bundles: dict[Key, Installed]


def export(folder: Path, env: Mapping[str, str], to: Path, *, with_cases: bool = False) -> JsonObject:
    require_project(folder)
    with _held(folder):
        files = pick(folder)
    _require_plain(folder, files)
    if to.resolve() in {(folder / path).resolve() for path in (*files, ".env", RECORD)}:
        raise UsageError(f"{to.name} is one of the project's own files. Name another for the bundle.")
    data, report = bundle_plans.exported(files, env, with_cases=with_cases)
    to.parent.mkdir(parents=True, exist_ok=True)
    draft = to.with_name(f".{to.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(to)
    finally:
        draft.unlink(missing_ok=True)
    return report


def install(
    folder: Path, env: Mapping[str, str], request: Request, *, plan_only: bool = False, seen: str | None = None
) -> JsonObject:
    return _carry_out(folder, partial(bundle_plans.propose_install, env=env, request=request), plan_only, seen)


def remove(
    folder: Path, name: str, consent: Consent, *, plan_only: bool = False, seen: str | None = None
) -> JsonObject:
    return _carry_out(folder, partial(bundle_plans.propose_removal, name=name, consent=consent), plan_only, seen)


def list_installed(folder: Path) -> list[JsonObject]:
    with _held(folder):
        return bundle_plans.listed(_home(folder))


def replace_files(folder: Path, seen: Mapping[str, bytes], changes: Mapping[str, bytes | None]) -> None:
    """All or none, and only while each is in the folder as it was `seen`."""
    with _held(folder):
        _require_plain(folder, changes)
        now = _read(folder, changes)
        if moved := [path for path in changes if now.get(path) != seen.get(path)]:
            raise Conflict(f"{moved[0]} has just changed in the folder, and nothing was written. Review it again.")
        _write(folder, changes)


def _carry_out(folder: Path, propose: Callable[[Home], Proposal], plan_only: bool, seen: str | None) -> JsonObject:
    with _held(folder):
        home = _home(folder)
        proposal = propose(home)
        # A file that no definition names is no part of the project, and is still not the bundle's to overwrite.
        if unseen := _read(folder, proposal.plan.changes.keys() - home.files.keys()):
            proposal = propose(home := Home({**home.files, **unseen}, home.installed))
        plan = proposal.plan
        _require_plain(folder, [*plan.changes, RECORD])
        if plan_only:
            return proposal.report
        proposal.require_ready(seen)
        installed = {name: one for name, one in {**home.installed, plan.name: plan.installed}.items() if one}
        record = {name: one.model_dump(exclude_defaults=True) for name, one in sorted(installed.items())}
        changes = {**plan.changes, RECORD: (_HEADER + dump({"bundles": record})).encode() if record else None}
        if proposal.variables:
            changes[".env"] = _env_with(folder / ".env", proposal.variables)
        if (proposal.variables or not home.files) and not os.path.lexists(folder / ".gitignore"):
            changes |= _PRIVATE
        _write(folder, changes)
        return proposal.report | {"done": True}


def _home(folder: Path) -> Home:
    installed: dict[str, Installed] = {}
    if (folder / RECORD).is_file():
        installed = validated(_Record, parse_yaml(RECORD, decode(RECORD, (folder / RECORD).read_bytes()))).bundles
    owned = (part for one in installed.values() for part in one.parts if is_file(part) and is_safe(part))
    return Home({**_read(folder, owned), **pick(folder)}, installed)


def _read(folder: Path, paths: Iterable[str]) -> dict[str, bytes]:
    return {path: (folder / path).read_bytes() for path in paths if (folder / path).is_file()}


def _require_plain(folder: Path, paths: Iterable[str]) -> None:
    for path in paths:
        for place in (Path(path), *Path(path).parents[:-1]):
            if (folder / place).is_symlink():
                raise UsageError(f"{place} is a link, which could lead out of the project. Put the file itself there.")
            if (folder / place).exists() and (folder / place).is_dir() == (place == Path(path)):
                raise UsageError(f"{place} is in the way of the file {path}. Move it.")


def _env_with(file: Path, variables: Mapping[str, str]) -> bytes:
    lines = parse_stream(io.StringIO(decode(".env", file.read_bytes()) if file.exists() else ""))
    kept = "".join(line.original.string for line in lines if line.key not in variables)
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})
    added = "".join(f'{name}="{value.translate(escapes)}"\n' for name, value in variables.items())
    return (kept + "\n" * (bool(kept) and not kept.endswith("\n")) + added).encode()


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """One bundle command at a time works on a folder, and each first undoes a change that was cut short."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.")
    descriptor = os.open(folder, os.O_RDONLY) if folder.exists() and os.name == "posix" else None
    try:
        if descriptor is not None:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _undo(folder)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _write(folder: Path, changes: Mapping[str, bytes | None]) -> None:
    """Every new file, and a copy of every old one, is on disk before the first is put in its place."""
    stage = folder / STAGE
    stage.mkdir(mode=0o700, parents=True)
    try:
        for number, (path, data) in enumerate(changes.items()):
            if data is not None:
                (new := stage / f"{number}.new").write_bytes(data)
            if (folder / path).exists():
                shutil.copy2(folder / path, stage / f"{number}.old", follow_symlinks=False)
                if data is not None:
                    shutil.copymode(folder / path, new)
            if path == ".env":
                new.chmod(0o600)
        (stage / "draft").write_text(json.dumps(list(changes)), encoding="utf-8")
        (stage / "draft").replace(stage / "paths")
        for number, (path, data) in enumerate(changes.items()):
            _put(folder, path, None if data is None else stage / f"{number}.new")
        (stage / "paths").unlink()
    finally:
        _undo(folder)


def _undo(folder: Path) -> None:
    """Puts the old files back, unless the change got as far as taking its list of paths away."""
    stage = folder / STAGE
    if (stage / "paths").is_file():
        paths: list[str] = json.loads((stage / "paths").read_bytes())
        if not all(is_safe(path) or path in (".env", *_PRIVATE) for path in paths):
            raise UsageError(f"{stage} was not left by Casework. Remove it.")
        _require_plain(folder, [path for path in paths if path != ".env"])
        for number, path in enumerate(paths):
            old, back = stage / f"{number}.old", stage / f"{number}.back"
            if os.path.lexists(old):  # copied, so that an undo that is itself cut short can be done again
                back.unlink(missing_ok=True)
                shutil.copy2(old, back, follow_symlinks=False)
            _put(folder, path, back if os.path.lexists(old) else None)
        (stage / "paths").unlink()
    if stage.is_dir():
        shutil.rmtree(stage)


def _put(folder: Path, path: str, source: Path | None) -> None:
    if source:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        source.replace(folder / path)
        return
    (folder / path).unlink(missing_ok=True)
    with suppress(OSError):  # a folder goes only once it is empty
        for parent in Path(path).parents[:-1]:
            (folder / parent).rmdir()
