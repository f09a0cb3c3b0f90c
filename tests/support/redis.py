"""`redis_url`: an empty Redis server, started for the test."""

import shutil
import subprocess

import pytest

from tests.support.loopback import free_port


@pytest.fixture
def redis_url(tmp_path):
    program = shutil.which("redis-server")
    if not program:
        pytest.skip("Needs redis-server on PATH: `apt install redis-server` or `brew install redis`")
    port = free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("ready to accept connections" in line.lower() for line in server.stdout):
                pytest.fail(f"redis-server did not start on port {port}")
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()
