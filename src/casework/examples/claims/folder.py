"""The demo's folder. Writing it again removes only what is exactly as the demo left it, and sets the rest aside."""

import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from casework.errors import UsageError

RECORD = ".casework-demo.json"
EARLIER = ".earlier"
MADE_BY_RUNNING = ("casework.lock", ".casework", "outbox")


def write(folder: Path, files: Mapping[str, bytes]) -> Path | None:
    """Gives the place of what was set aside, if anything was."""
    recorded = _recorded(folder)
    names = dict.fromkeys([*recorded, *files, *MADE_BY_RUNNING])
    for name in names:
        if not (folder / name).parent.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{folder / name} leads out of the demo's folder. Name another: casework demo DIR")
    aside = next(path for number in count(1) if not (path := folder / EARLIER / str(number)).exists())
    for name in names:
        _clear(folder, name, recorded.get(name), aside)

    # The record comes first, so that a demo that is cut short still knows its folder.
    folder.mkdir(parents=True, exist_ok=True)
    _record(folder, {name: sha256(data).hexdigest() for name, data in files.items()})
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return aside if aside.exists() else None


def remember(folder: Path, names: Iterable[str] = MADE_BY_RUNNING) -> None:
    """Record these as the demo's own, as they are now."""
    _record(folder, _recorded(folder) | {name: _digest(folder / name) for name in names if (folder / name).exists()})


def _recorded(folder: Path) -> dict[str, str]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        raise UsageError(
            f"{folder} is in use, and the demo did not write it. Name a new or empty folder: casework demo DIR"
        ) from None


def _record(folder: Path, digests: Mapping[str, str]) -> None:
    (folder / RECORD).write_text(json.dumps(digests, indent=1), encoding="utf-8")


def _clear(folder: Path, name: str, recorded: str | None, aside: Path) -> None:
    path = folder / name
    if path.is_symlink() or (path.exists() and _digest(path) != recorded):
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        path.rename(aside / name)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    if path.parent != folder:
        with suppress(OSError):  # it goes only once it is empty
            path.parent.rmdir()


def _digest(path: Path) -> str:
    if path.is_dir():
        return sha256(repr([(inner.name, _digest(inner)) for inner in sorted(path.iterdir())]).encode()).hexdigest()
    return sha256(path.read_bytes()).hexdigest()
