"""A folder laid out like the image, in which the real onstart text starts the real supervisor."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import worker
from fleet.gate.launch import ONSTART
from tests.support.command import wait_for
from tests.support.loopback import free_port
from worker.children import end_leftovers

QUICK = {"tick": 0.05, "heartbeat": 0.2, "retry": 0.1, "probe": 0.1, "backoff": 0.1, "most_backoff": 0.4}
QUICK |= {"drain_quiet": 0.3}


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Container:
    def __init__(self, root):
        self.root, self.shells, programs = root, [], root / "usr/local/bin"
        for folder in ("usr/local/bin", "opt/proofherd", "etc", "proc", "sys/fs/cgroup", "switches"):
            (root / folder).mkdir(parents=True)
        source, python = Path(worker.__file__).parent, Path(sys.executable).resolve()
        (root / "opt/proofherd/worker").symlink_to(source)
        shutil.copy(source / "entrypoint.sh", programs)
        (programs / "python3").symlink_to(python)
        for name in ("curio", "cuzk", "cuzk-bench", "tunnel"):
            (programs / name).write_text(f"#!{python} -S\n{Path(__file__).with_name('stand_in.py').read_text()}")
            (programs / name).chmod(0o755)
        for name in ("opt/proofherd/c1.json", "runs.jsonl"):
            (root / name).touch()
        (root / "proc/meminfo").write_text(f"MemTotal: {1024**3} kB\n")
        (root / "sys/fs/cgroup/memory.max").write_text(f"{256 * 1024**3}\n")
        self.env = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "PROOFHERD_ROOT": str(root),
            "TUNNEL_COMMAND": "exec tunnel",
            "VAST_CONTAINERLABEL": "C.7",
            "CURIO_LISTEN": "127.9.9.9:12300",
            **{name: str(free_port()) for name in ("CURIO_DB_PORT", "CUZK_PORT", "CUZK_STATUS_PORT")},
        }
        self.seconds(**QUICK)

    def seconds(self, **timing):
        self.env |= {f"SUPERVISOR_{name.upper()}_SECONDS": str(value) for name, value in timing.items()}

    def start(self, onstart=ONSTART, **env):
        self.env |= env
        shell = subprocess.Popen(["bash", "-c", onstart], env=self.env, cwd=self.root, start_new_session=True)
        self.shells.append(shell.pid)
        assert shell.wait(60) == 0

    def stop(self):
        """As when a container stops: nothing gets a warning."""
        while self.shells:
            with suppress(ProcessLookupError):
                os.killpg(self.shells.pop(), signal.SIGKILL)
        with suppress(OSError, ValueError):
            wait_for(lambda: not is_alive(self.supervisor))
        end_leftovers(self.root / "var/lib/proofherd")
        for run in self.runs():
            if is_alive(run["pid"]):
                with suppress(ProcessLookupError):
                    os.killpg(run["pid"], signal.SIGKILL)

    def switch(self, name, on=True):
        (self.root / "switches" / name).touch() if on else (self.root / "switches" / name).unlink()

    def runs(self, *start):
        runs = [json.loads(line) for line in (self.root / "runs.jsonl").read_text().split("\n")[:-1]]
        return [run for run in runs if run["command"][: len(start)] == list(start)]

    def alive(self, *start):
        return [run["pid"] for run in self.runs(*start) if is_alive(run["pid"])]

    def curio(self, nth=1):
        """Wait for the nth start of Curio."""
        return self.until(lambda: self.runs("curio", "run")[nth - 1 :])[0]

    @property
    def supervisor(self):
        return int((self.root / "var/lib/proofherd/supervisor.pid").read_text())

    @property
    def done(self):
        path = self.root / "var/lib/proofherd/state.json"
        return json.loads(path.read_text()) if path.exists() else {}

    @property
    def log(self):
        return "".join(path.read_text() for path in sorted(self.root.glob("var/log/*.log")))

    def until(self, condition):
        return wait_for(condition, lambda: self.log[-3000:])


@pytest.fixture
def box(tmp_path):
    container = Container(tmp_path / "a container")
    yield container
    container.stop()
    assert "Traceback" not in container.log
