"""Runs the child programs of `nodes`. None of them outlives `nodes`, however it ends."""

import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fleet.nodes.timing import Timing
from fleet.scrub import SECRET_NAME

# This shell script ties a program's life to ours. Only we hold the other end of the script's stdin, which closes when
# we stop the program or die. The script then sends the program a SIGTERM.
TIE = """
exec 3<&0
command=$TIED_COMMAND; unset TIED_COMMAND
eval "exec $command" 3<&- </dev/null &
child=$!
{ read -r _ <&3; kill $child; sleep "$1"; kill -KILL 0; } >/dev/null 2>&1 &
wait $child; code=$?
trap '' TERM; kill 0; exit $code
"""
NOT_INHERITED = ("PROOFHERD_", "CURIO_", "VAST_", "CELERY_", "DJANGO_", "DATABASE_URL", "REDIS_URL", "SSH_")
MOST_READ_BYTES, MOST_FILE_BYTES = 64 * 1024, 10 * 1024**2


def plain_env() -> dict[str, str]:
    """Our own environment, without our settings or anything that looks secret."""
    return {k: v for k, v in os.environ.items() if not (k.startswith(NOT_INHERITED) or SECRET_NAME.search(k))}


class Program:
    """A program that is run repeatedly in a folder. Its output goes to a file, since a broken pipe would kill it."""

    def __init__(self, name: str, folder: Path, timing: Timing, most_lines: int = 3) -> None:
        self.name, self._folder, self._timing, self._most_lines = name, folder, timing, most_lines
        self._log = folder / f"{name}.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._read_to = self._log.stat().st_size if self._log.exists() else 0
        self._delay = self._not_before = self.started_at = 0.0
        self.code: int | None = None  # the last run's exit code, if it ended by itself
        self.last_line = ""

    @property
    def stopping(self) -> bool:
        return bool(self._process and self._process.stdin and self._process.stdin.closed)

    @property
    def age(self) -> float:
        return time.monotonic() - self.started_at

    @property
    def may_start(self) -> bool:
        return not self.running() and time.monotonic() >= self._not_before

    def running(self) -> bool:
        if self._process and (code := self._process.poll()) is not None:
            self.code = None if self.stopping else code
            self.stop()
            self._process = None
            again = self.code != 0 and self.age < self._timing.steady
            self._delay = min(self._timing.most_backoff, max(self._timing.backoff, 2 * self._delay)) if again else 0
            self._not_before = time.monotonic() + self._delay
        return self._process is not None

    def outlasts(self, since: float, seconds: float) -> bool:
        """Whether a run that began before `since` is still going after `seconds` more. Any thread may call this."""
        if (process := self._process) and self.started_at < since:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            return process.returncode is None
        return False

    def start(
        self, command: Sequence[str], env: Mapping[str, str], keeps: Sequence[int] = (), limits: str = ""
    ) -> None:
        """Start the program. It inherits the open files in `keeps`, and `limits` are the shell's `ulimit` commands."""
        self.started_at, self.code, self.last_line = time.monotonic(), None, ""
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", limits + TIE, "tie", f"{self._timing.grace:g}"],
                cwd=self._folder,
                env={**env, "TIED_COMMAND": shlex.join(command)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=keeps,
                start_new_session=True,
            )

    def stop(self) -> None:
        """Ask the program to end, without waiting for it. Any thread may call this."""
        if (process := self._process) and process.stdin:
            process.stdin.close()

    def output(self) -> str:
        """The program's output since the last call, or only its end, since a rental can make it write a lot."""
        size = self._log.stat().st_size if self._log.exists() else 0
        if size <= self._read_to:
            return ""
        with self._log.open("r+b") as log:
            log.seek(max(self._read_to, size - MOST_READ_BYTES))
            if log.tell() > self._read_to:
                log.readline()
            raw = log.read(MOST_READ_BYTES)
            # An unfinished line waits for the next call: it may hold half a secret, which would not be hidden.
            whole = raw[: raw.rfind(b"\n") + 1] if self._process and len(raw) < MOST_READ_BYTES else raw
            self._read_to = log.tell() - len(raw) + len(whole)
            if size > MOST_FILE_BYTES:
                self._read_to = log.truncate(0)
        lines = whole.decode(errors="replace").strip().splitlines()[-self._most_lines :]
        self.last_line = lines[-1] if lines else self.last_line
        return "\n".join(lines)
