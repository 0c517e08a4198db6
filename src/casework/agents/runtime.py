"""What all the legs of one process share."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

from casework.agents.equipment import Equipment
from casework.definitions.release import Release
from casework.definitions.setup import Setup
from casework.documents import Reader
from casework.store.store import Store
from casework.tools.script import Scripts

POLICY_SECONDS = 0.5
"""How long a leg that is already running may go on under a policy that has just been replaced."""


class Runtime:
    def __init__(self, env: Mapping[str, str], folder: Path) -> None:
        self.env, self.folder = env, folder
        self.reader = Reader()
        self.scripts = Scripts()
        self.stopping = asyncio.Event()
        self._equipment: dict[tuple[str, str, bool], Equipment] = {}
        self._current: dict[str, tuple[float, Release]] = {}

    def equipment(self, organization: str, release: Release, *, complete: bool = True) -> Equipment:
        """Without `complete`, a required setup value may be missing: for validation and for scenarios."""
        key = organization, release.digest, complete
        if key not in self._equipment:
            setup = Setup.read(release.settings, self.env, complete=complete)
            self._equipment[key] = Equipment(release, setup, self.env, self.folder, self.reader)
        return self._equipment[key]

    async def current_release(self, store: Store, organization: str, *, not_before: float) -> Release:
        read_at, release = self._current.get(organization, (0.0, None))
        if release is None or read_at < max(not_before, time.monotonic() - POLICY_SECONDS):
            read_at, release = time.monotonic(), await store.current_release(organization)
            self._current[organization] = read_at, release
        return release

    async def close(self) -> None:
        await asyncio.gather(*(equipment.close() for equipment in self._equipment.values()))
        await self.reader.close()
        await self.scripts.close()
