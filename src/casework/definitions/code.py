"""A release's Python files as modules. What runs is the pinned source, whatever the folder now holds."""

import builtins
import posixpath
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from casework.definitions.release import Release
from casework.errors import DefinitionError


class Modules:
    def __init__(self, release: Release, folder: Path) -> None:
        self._release, self._folder = release, folder
        self._loaded: dict[str, ModuleType] = {}

    def load(self, path: str) -> ModuleType:
        try:
            return self._load(path)
        except (Exception, SystemExit) as error:
            frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
            if isinstance(error, SyntaxError):
                frames.append((error.filename or "", error.lineno))
            own = {str(self._folder / name): name for name in self._release.files}
            name, line = next(((own[file], line) for file, line in reversed(frames) if file in own), (path, 1))
            raise DefinitionError(f"{name}:{line}: importing it raised {type(error).__name__}: {error}") from None

    def forget(self) -> None:
        for module in self._loaded.values():
            if sys.modules.get(module.__name__) is module:
                del sys.modules[module.__name__]

    def _load(self, path: str) -> ModuleType:
        if path in self._loaded:
            return self._loaded[path]
        module = ModuleType(f"casework_{self._release.digest[7:19]}_{path.removesuffix('.py').replace('/', '_')}")
        module.__file__ = str(self._folder / path)

        def import_neighbour_first(
            name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
        ) -> ModuleType:
            for folder in (posixpath.dirname(path), ""):
                neighbour = posixpath.join(folder, f"{name}.py")
                if neighbour != path and neighbour in self._release.files and name not in sys.stdlib_module_names:
                    return self._load(neighbour)
            return builtins.__import__(name, globals, locals, fromlist, level)

        vars(module)["__builtins__"] = {**vars(builtins), "__import__": import_neighbour_first}
        self._loaded[path] = sys.modules[module.__name__] = module
        try:
            exec(compile(self._release.files[path], module.__file__, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del self._loaded[path], sys.modules[module.__name__]
            raise
        return module
