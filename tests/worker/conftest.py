"""A folder laid out like an image, in which the real onstart text starts the real supervisor."""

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
from tests.support.command import wait_for
from tests.support.loopback import free_port
from tests.worker.servers import Gateway, Manager
from worker.children import end_leftovers
from worker.delivery import ONSTART

QUICK = {"tick": 0.05, "heartbeat": 0.2, "retry": 0.1, "probe": 0.1, "backoff": 0.1, "most_backoff": 0.4}
QUICK |= {"drain_quiet": 0.3}


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Container:
    """Bare, it is a stranger's image: cuzk, cuzk-bench and Python. Otherwise it is our colocated one.

    Either fetches only from its own `gateway`. Use it in a `with`, which ends all that it started.
    """

    def __init__(self, root, bare=False):
        self.root, self.shells, self.programs = root, [], root / "usr/local/bin"
        for folder in ("usr/local/bin", "etc", "proc", "sys/fs/cgroup", "switches"):
            (root / folder).mkdir(parents=True)
        source, python = Path(worker.__file__).parent, Path(sys.executable).resolve()
        (self.programs / "python3").symlink_to(python)
        for name in ("bash", "sh", "mkdir", "nohup", "sleep", "tee"):  # All else on this machine stays out of sight.
            (self.programs / name).symlink_to(shutil.which(name))
        for name in ("cuzk", "cuzk-bench", *(() if bare else ("curio", "tunnel"))):
            (self.programs / name).write_text(f"#!{python} -S\n{Path(__file__).with_name('stand_in.py').read_text()}")
            (self.programs / name).chmod(0o755)
        (root / "runs.jsonl").touch()
        (root / "proc/meminfo").write_text(f"MemTotal: {1024**3} kB\n")
        (root / "sys/fs/cgroup/memory.max").write_text(f"{256 * 1024**3}\n")
        self.gateway, self.params = Gateway(), root / "var/tmp/filecoin-proof-parameters"
        self.env = {
            "PATH": str(self.programs),
            "PROOFHERD_ROOT": str(root),
            "VAST_CONTAINERLABEL": "C.7",
            **{name: str(free_port()) for name in ("CUZK_PORT", "CUZK_STATUS_PORT")},
            **self.gateway.env(root / "files.json"),
        }
        if not bare:
            (root / "opt/proofherd").mkdir(parents=True)
            (root / "opt/proofherd/worker").symlink_to(source)
            shutil.copy(source / "entrypoint.sh", self.programs)
            self.env |= {"TUNNEL_COMMAND": "exec tunnel", "CURIO_LISTEN": "127.9.9.9:12300"}
            self.env["CURIO_DB_PORT"] = str(free_port())
        self.seconds(**QUICK)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.gateway.close()
        assert "Traceback" not in self.log

    def seconds(self, **timing):
        self.env |= {f"SUPERVISOR_{name.upper()}_SECONDS": str(value) for name, value in timing.items()}

    def start(self, onstart=ONSTART, shell="bash", **env):
        self.env |= env
        # With a socket for its input, as under xdist or sshd, bash would read this machine's ~/.bashrc.
        shell = subprocess.Popen(
            [shell, "-c", onstart], env=self.env, cwd=self.root, stdin=subprocess.DEVNULL, start_new_session=True
        )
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
    with Container(tmp_path / "a container") as container:
        yield container


@pytest.fixture
def manager(box):
    with Manager(box) as server:
        yield server


@pytest.fixture
def bare(tmp_path):
    with Container(tmp_path / "a bare container", bare=True) as container:
        container.env |= {"PROOFHERD_LAYOUT": "dedicated", "PROOF_PARAMS": "porep"}
        yield container


@pytest.fixture
def link(bare):
    """The manager, as a dedicated rental sees it."""
    with Manager(bare) as server:
        yield server
