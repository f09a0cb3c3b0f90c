"""What a rental talks to, on loopback: a scripted manager, and a gateway with small parameter files."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

from worker.delivery import archive

TOKEN = "phw_token"
FILE_BYTES = 1024**2


class Server(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.closing = f"http://127.0.0.1:{self.server_port}", threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def __exit__(self, *_):
        self.close()


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ManagerHandler(Handler):
    def do_GET(self):
        self.server.fetches.append(self.path)
        if self.server.mishaps:
            status, body, headers = self.server.mishaps.pop(0)
            self.answer(status, body, **headers)
        elif self.is_let_in():
            self.answer(200, archive())

    def do_POST(self):
        manager, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.is_let_in():
            manager.heard.append((self.path, body.decode() if self.path == "/api/log-push" else json.loads(body)))
            self.answer(200, json.dumps(manager.reply).encode())

    def is_let_in(self):
        if self.server.down or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(502 if self.server.down else 401)
        return True


class Manager(Server):
    def __init__(self, box):
        super().__init__(ManagerHandler)
        self.box, self.down, self.heard, self.fetches, self.mishaps = box, False, [], [], []
        self.reply = {"uuid": "u1", "passed": True, "curio": "run", "restarts": 0, "reason": ""}
        box.env |= {"PROOFHERD_URL": self.url, "PROOFHERD_TOKEN": TOKEN}

    def close(self):
        self.box.stop()  # Or it would go on calling a port that another test may get.
        super().close()

    def bodies(self, path):
        return [body for heard, body in self.heard if heard == path]

    def beats(self, more=4):
        """Wait for more heartbeats, and give the last."""
        goal = len(self.bodies("/heartbeat")) + more
        return self.box.until(lambda: self.bodies("/heartbeat")[goal - 1 :])[-1]

    def hears(self, problem):
        return self.box.until(lambda: problem in (beat := self.beats(1))["problem"] and beat)


class GatewayHandler(Handler):
    def do_GET(self):
        gateway, name = self.server, self.path.removeprefix("/ipfs/")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        gateway.asked.append((name, start))
        mishap = gateway.mishaps[name].pop(0) if gateway.mishaps.get(name) else ""
        start *= mishap != "no range"
        status, body = 206 if start else 200, gateway.files[name][start:]
        if mishap == "busy" or not body:
            self.answer(503 if body else 416)
        elif mishap in ("cut", "stall"):
            self.answer(status, body[: FILE_BYTES // 4], Content_Length=len(body))
            if mishap == "stall":
                gateway.closing.wait()
        elif mishap == "huge":
            self.answer(status, Content_Length=2**60)
        else:
            self.answer(status, body[::-1] if mishap == "wrong" else body)


class Gateway(Server):
    """`mishaps[name]` lists what befalls the next requests for a file. `asked` has each one's name and first byte."""

    def __init__(self):
        super().__init__(GatewayHandler)
        names = [f"{proof}.{kind}" for proof in ("porep", "snap") for kind in ("vk", "params")]
        self.files = {name: Random(name).randbytes(FILE_BYTES) for name in names} | {"c1.json": b'{"SectorNum": 1}'}
        self.asked, self.mishaps = [], {}

    def env(self, listing):
        """Writes the list of its files, and gives the variables that make a supervisor fetch those alone."""
        sets = {"c1": [{"name": "c1.json", "source": f"{self.url}/ipfs/c1.json", "digest": ""}]}
        for name, data in self.files.items():
            if name != "c1.json":
                file = {"name": name, "source": name, "digest": hashlib.blake2b(data).digest()[:16].hex()}
                sets.setdefault(name.partition(".")[0], []).append(file)
        listing.write_text(json.dumps(sets))
        return {"SUPERVISOR_FILES": str(listing), "IPFS_GATEWAY": f"{self.url}/ipfs/"}

    def starts(self, name):
        return [start for asked, start in self.asked if asked == name]
