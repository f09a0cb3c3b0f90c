"""`redis_url`: an empty Redis server, started for the test."""

import shutil
import subprocess

import pytest

from tests.support.loopback import free_port


class RedisServer:
    def __init__(self, program, folder):
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        self.command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(folder)]

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True)
        if not any("ready to accept connections" in line.lower() for line in self.process.stdout):
            pytest.fail(f"redis-server did not start for {self.url}")

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def redis_server(tmp_path):
    program = shutil.which("redis-server")
    if not program:
        pytest.skip("Needs redis-server on PATH: `apt install redis-server` or `brew install redis`")
    server = RedisServer(program, tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url
