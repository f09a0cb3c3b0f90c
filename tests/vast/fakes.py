"""A clock that jumps, and a client whose replies are scripted."""

import json
from datetime import UTC, datetime, timedelta

import httpx

from vast import Client

KEY = "k3y-0123456789abcdef"
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
OK = {"success": True}


class JumpingClock:
    def __init__(self, at=NOON):
        self.at = at

    def now(self):
        return self.at

    def sleep(self, seconds):
        self.at += timedelta(seconds=seconds)


class Script:
    """Each reply is a body, a (status, body[, headers]) or an exception. The last one repeats."""

    def __init__(self, *replies, key=KEY, url="http://vast.invalid", **options):
        self.replies, self.requests, self.seconds = replies, [], []
        self.clock = JumpingClock()
        self.client = Client(key, url, clock=self.clock, transport=httpx.MockTransport(self._answer), **options)

    def _answer(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        self.seconds.append((self.clock.now() - NOON).total_seconds())
        if isinstance(reply, Exception):
            raise reply
        status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
        return httpx.Response(status, text=body if isinstance(body, str) else json.dumps(body), headers=dict(*headers))

    @property
    def body(self):
        return json.loads(self.requests[-1].content)


def offer_row(offer_id=1, **changes):
    row = {"id": offer_id, "machine_id": 70, "num_gpus": 1, "gpu_name": "RTX 4090", "dph_total": 0.5}
    return row | changes


def create(client, offer_id=5, **changes):
    arguments = {"image": "worker:1", "label": "herd-1", "disk_gb": 250, "env": {}, "onstart": "run"}
    return client.create(offer_id, **arguments | changes)
