import json

import pytest
from django.test import Client

from fleet.models import Instance, Token
from fleet.models.access import digest


class Caller:
    def __init__(self, token=None, address="127.0.0.1"):
        self.token = token
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {}, REMOTE_ADDR=address)
        self.get = self.client.get

    def send(self, method, path, body=None, **options):
        data = body if isinstance(body, str | bytes) else json.dumps(body or {})
        return self.client.generic(method, path, data, "application/json", **options)

    def post(self, path, body=None, **options):
        return self.send("POST", path, body, **options)


class Rented(Caller):
    """A worker, with its instance's token."""

    def __init__(self, instance):
        super().__init__(f"phw_{instance.uuid}")
        Instance.objects.filter(pk=instance.pk).update(token_hash=digest(self.token))
        self.uuid, self.id, self.label = instance.uuid, instance.vast_id, f"C.{instance.vast_id}"

    @property
    def row(self):
        return Instance.objects.get(uuid=self.uuid)

    def report(self, path, **fields):
        return self.post(path, {"uuid": self.uuid, **fields})

    def push(self, text, source="curio", uuid=None):
        return self.post("/api/log-push", text, headers={"X-Instance-UUID": uuid or self.uuid, "X-Log-Source": source})


@pytest.fixture
def operator(db):
    return Caller(Token(name="ada", role="operator").mint())


@pytest.fixture
def pair(make_herd):
    """Two instances that have just been rented."""
    herd = make_herd(policy={"min_instances": 2, "target_rate": 0})
    herd.cycle()
    first, second = (Rented(instance) for instance in Instance.objects.order_by("id"))
    first.herd = herd
    return first, second


@pytest.fixture
def worker(pair):
    return pair[0]
