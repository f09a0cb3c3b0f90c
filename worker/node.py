"""The Curio node: its version, its start, and its drain."""

import time
from collections.abc import Generator, Iterator

from worker.children import Child
from worker.cuzk import Cuzk, is_idle
from worker.logs import Log
from worker.settings import RELEASE, Settings
from worker.state import State

ASKED_TO_RESTART = 100  # Curio's exit code after a restart request
COMMAND_SECONDS = 60


class Node:
    def __init__(self, settings: Settings, log: Log, state: State, cuzk: Cuzk) -> None:
        self._settings, self._state, self._cuzk = settings, state, cuzk
        self.child = Child("curio", "curio", settings, log, good_codes=(ASKED_TO_RESTART,))
        self.command = Child("curio-command", "setup", settings, log, good_codes=(0,))
        self.version = ""

    def start(self) -> bool:
        # The database's settings stay in the environment, where no process list shows the password.
        listen, name, layers = self._settings.listen, self._settings.name, ",".join(self._settings.layers)
        return self.child.start("curio", "run", "--listen", listen, "--name", name, "--layers", layers)

    def learn_version(self) -> Iterator[None]:
        while not (yield from self._run("--version")):
            yield
        lines = [line for line in self.command.tail if line.startswith("curio version") and RELEASE.search(line)]
        self.version = lines[-1].removeprefix("curio version").strip()[:100] if lines else "unknown"

    def drain(self) -> Iterator[None]:
        """Cordon Curio, and stop it once cuzk has been idle for a while, even if the cordon has failed."""
        timing, began = self._settings.timing, time.monotonic()
        self._state.done.cordoned = True  # Store this first: a cordon may take effect though its command fails.
        self._state.save()
        cordoned, busy_at = False, began
        while self.child.running():
            if not cordoned and (cordoned := (yield from self._cli("cordon"))):
                busy_at = time.monotonic()
            now = time.monotonic()
            if not is_idle(self._cuzk.status):
                busy_at = now
            if now - busy_at > timing.drain_quiet:
                self.child.stop("its proofs are done")
            elif now - began > timing.drain:
                self.child.stop("the drain has run out of time")
            yield

    def uncordon(self) -> Iterator[None]:
        while self._state.done.cordoned:
            if self.child.running() and (yield from self._cli("uncordon")):
                self._state.done.cordoned = False
                self._state.save()
            yield

    def _cli(self, verb: str) -> Generator[None, None, bool]:
        return self._run("cli", "--machine", self._settings.listen, verb)

    def _run(self, *arguments: str) -> Generator[None, None, bool]:
        """Run a `curio` command, and return whether it succeeded. It fails at once while backing off from a failure."""
        self.command.stop("another command is due")
        if not self.command.start("curio", *arguments):
            return False
        while self.command.running():
            if time.monotonic() - self.command.started_at > COMMAND_SECONDS:
                self.command.stop("it takes too long")
            yield
        return self.command.code == 0
