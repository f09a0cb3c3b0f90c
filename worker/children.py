"""The programs that we run. Each has a process group of its own, noted on disk in case we are killed."""

import os
import signal
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO

from worker.logs import Log
from worker.settings import Settings

STEADY_SECONDS = 600  # a run this long resets the backoff
MOST_READ_BYTES = 64 * 1024
TAIL_LINES = 50


class Child:
    def __init__(self, name: str, source: str, settings: Settings, log: Log, good_codes: tuple[int, ...] = ()) -> None:
        self.name, self._source, self._settings, self._log = name, source, settings, log
        self._good_codes = good_codes
        self._note = settings.home / f"{name}.child"
        self._process: subprocess.Popen[bytes] | None = None
        self._reader: threading.Thread | None = None
        self._delay = self._not_before = self.started_at = 0.0
        self.tail: deque[str] = deque(maxlen=TAIL_LINES)
        self.code: int | None = None  # None unless the last run ended by itself
        self.failure = ""

    @property
    def started(self) -> bool:
        """Whether the program was running when last checked. Any thread may ask."""
        return self._process is not None

    def running(self) -> bool:
        if self._process and (code := self._process.poll()) is not None:
            self._clear(self._process)
            self.code = code
            if code not in self._good_codes:
                self.back_off(f"{self.name} exited with code {code}: {self.tail[-1] if self.tail else 'no output'}")
        return self.started

    def start(self, *command: str) -> bool:
        """Start the program, unless it is running or waiting after a failure. Returns whether this call started it."""
        if self.running() or time.monotonic() < self._not_before:
            return False
        self.started_at, self.code, self.tail = time.monotonic(), None, deque(maxlen=TAIL_LINES)
        try:
            self._process = process = subprocess.Popen(
                command,
                env=self._settings.child_env(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            self.back_off(f"{self.name} cannot start: {error}")
            return False
        self._reader = threading.Thread(target=self._read, args=(process.stdout, self.tail), daemon=True)
        self._reader.start()
        self._note.write_text(f"{process.pid},{_birth(process.pid)},{_birth(1)}")
        self.failure = ""
        self._log.write(f"Started {self.name}.")
        return True

    def stop(self, why: str) -> None:
        if self.running() and (process := self._process):
            self._log.write(f"Stopping {self.name}: {why}.")
            _signal(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(self._settings.timing.stop)
            self._clear(process)

    def back_off(self, failure: str) -> None:
        timing, now = self._settings.timing, time.monotonic()
        steady = now - self.started_at > STEADY_SECONDS
        self._delay = min(timing.most_backoff, max(timing.backoff, 0 if steady else 2 * self._delay))
        self._not_before, self.failure = now + self._delay, failure
        self._log.write(failure)

    def _clear(self, process: "subprocess.Popen[bytes]") -> None:
        _signal(process.pid, signal.SIGKILL)  # Kill its children too, such as aria2c.
        process.wait()
        if self._reader:
            self._reader.join(self._settings.timing.stop)
        self._process = None
        self._note.unlink(missing_ok=True)

    def _read(self, output: IO[bytes], tail: deque[str]) -> None:
        with output:
            while raw := output.readline(MOST_READ_BYTES):
                if line := raw.decode(errors="replace").strip():
                    tail.append(line)
                    self._log.write(line, self._source)


def end_leftovers(home: Path) -> None:
    """End what a killed supervisor left running. Start times reveal a reused process id, or a restarted container."""
    for note in sorted(home.glob("*.child")):
        with suppress(ValueError):
            pid, birth, container = note.read_text().split(",")
            if container == _birth(1) and _birth(int(pid)) in (birth, ""):
                _signal(int(pid), signal.SIGKILL)
        note.unlink()


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _birth(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    except OSError:
        return ""
