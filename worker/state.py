"""What is already done. It is on the instance's disk, so it outlasts a restart of the container."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Done:
    params: bool = False
    rate: float | None = None
    passed: bool = False
    restarts: int = 0
    cordoned: bool = False  # We cordoned Curio, so we must uncordon it.
    held_back: bool = False  # The manager has said hold or drain at some time.


class State:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.done = Done(**json.loads(path.read_text()))
        except (OSError, ValueError, TypeError):
            self.done = Done()

    def save(self) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_text(json.dumps(asdict(self.done)))
        draft.replace(self._path)
