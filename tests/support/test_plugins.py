import socket
import subprocess
import sys

import pytest

from tests.support import loopback
from tests.support.command import clean_env


def run_pytest(tmp_path, body, **variables):
    (tmp_path / "test_it.py").write_text(f"import contextlib, pytest, sys\ndef test_it():\n    {body}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.loopback", "-p", "tests.support.skips"]
    env = clean_env(tmp_path / "home", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("ci", "status"), [("true", 1), ("", 0)])
def test_a_skip_fails_only_in_ci(tmp_path, pytestconfig, ci, status):
    done = run_pytest(tmp_path, "pytest.skip('no program')", CI=ci, PYTHONPATH=str(pytestconfig.rootpath))
    assert done.returncode == status, done.stdout


# These two raise the interpreter's event by hand, so nothing is sent even if the guard is broken.
def test_a_test_that_swallows_the_guards_refusal_still_fails(tmp_path, pytestconfig):
    body = "with contextlib.suppress(OSError): sys.audit('socket.getaddrinfo', 'outside.invalid', 80)"
    done = run_pytest(tmp_path, body, PYTHONPATH=str(pytestconfig.rootpath))
    assert done.returncode == 1
    assert "beyond loopback: ['outside.invalid']" in done.stdout


def test_the_guard_lets_only_loopback_connections_through(monkeypatch):
    with monkeypatch.context() as patch, socket.socket() as unused:
        patch.setattr(loopback, "attempts", [])
        sys.audit("socket.connect", unused, ("127.0.0.1", 80))
        with pytest.raises(OSError, match="only use loopback"):
            sys.audit("socket.connect", unused, ("outside.invalid", 80))
