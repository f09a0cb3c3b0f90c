"""This host, as a place for nodes: its name, its programs and its room."""

import re
import secrets
import shutil
import socket
import subprocess
from pathlib import Path

from django.conf import settings

from fleet.models import current_policy
from fleet.nodes.curio_node import node_env
from fleet.rules import versions
from fleet.sync.worker_reports import newest_allowed
from worker.cuzk import memory_limit

NODE_BYTES = 2 * 1024**3  # Assumed: ten requests of 51 MB in flight, each copied several times, and Curio itself.
VERSION_SECONDS = 30


def folder() -> Path:
    path: Path = settings.HOME / "nodes"
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def name() -> str:
    """This host's name. It is kept in the home beside the rentals' keys, since a container's host name changes."""
    path = folder() / "host"
    if not (path.exists() and path.read_text().strip()):
        path.write_text(f"{socket.gethostname()[:60]}-{secrets.token_hex(2)}\n")
    return path.read_text().strip()[:100]


def capacity(running: int) -> int:
    """How many nodes this host has room for, including the `running` ones."""
    free = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    by_free = running + int(free[1]) * 1024 // NODE_BYTES if free else settings.MAX_NODES
    return int(min(settings.MAX_NODES, by_free, memory_limit(Path("/")) // NODE_BYTES))


def check() -> tuple[str, str]:
    """The version of this host's Curio, and the reason, if any, why the host may start no node."""
    env = node_env()
    paths = {"curio": env.get("PATH"), "ssh": None, "ssh-keygen": None}  # The nodes may be given a PATH of their own.
    if missing := [program for program, path in paths.items() if not shutil.which(program, path=path)]:
        return "", f"it has no {' or '.join(missing)} on its PATH"
    try:
        ran = subprocess.run(
            ["curio", "--version"], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=VERSION_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        return "", f"`curio --version` failed ({error})"
    if ran.returncode:
        return "", f"`curio --version` failed ({ran.stderr.decode(errors='replace').strip()[-200:]})"
    version = ran.stdout.decode(errors="replace").rpartition("curio version")[2].strip()[:100]
    refusal = versions.refusal(version, newest_allowed(current_policy()))
    return version, refusal and f"it {refusal}"
