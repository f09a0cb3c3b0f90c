"""Runs `proofherd` as a user would: in its own process, with no variable but those that the test gives."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

MANAGE = str(Path(__file__).resolve().parents[2] / "manage.py")
PATIENCE_SECONDS = 120


def clean_env(home, **variables):
    """The user's own folder is the home's parent, so even a default cannot reach the developer's files."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(Path(home).parent),
        "PROOFHERD_HOME": str(home),
        "VAST_URL": "http://127.0.0.1:1",
        "PYTHON_DOTENV_DISABLED": "1",
        **variables,
    }


def quick_ticks(speed):
    """The variables that make `serve` tick this many times as often, and log each finished task."""
    return {"DJANGO_SETTINGS_MODULE": "tests.support.quick_settings", "TEST_TICK_SPEED": str(speed)}


def proofherd(*arguments, home, **variables):
    """Run a command to its end, and return the CompletedProcess."""
    command = [sys.executable, MANAGE, *arguments]
    env = clean_env(home, **variables)
    return subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


@contextmanager
def running(*arguments, home, log, **variables):
    """Start a command such as `serve`, with both its outputs in the file `log`, and stop it afterwards."""
    command = [sys.executable, MANAGE, *arguments]
    with open(log, "w") as output:
        process = subprocess.Popen(command, env=clean_env(home, **variables), stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()


def wait_for(condition, explain=lambda: ""):
    """Poll until another process has made `condition()` true, and return its value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting. {explain()}"
        time.sleep(0.1)
    return value


def address_in(log):
    """Where `serve` says that it listens, once it does."""
    [address] = wait_for(lambda: re.findall(r"is at (http://\S+)", log.read_text()), log.read_text)
    return address
