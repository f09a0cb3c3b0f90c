"""A simulator on a given database, driven by plain HTTP."""

import httpx

from sim.clock import ManualClock
from sim.simulator import ClusterSettings, Machine, Simulator, VastSettings

RPC = "/api/webrpc/v0"
UNPACED = VastSettings(pacing=False)
PUNCTUAL = ClusterSettings(late_share=0, skewed_share=0)


class Rig(Simulator):
    def __init__(self, db, **options):
        defaults = {"machines": [Machine(n) for n in range(1, 41)], "vast": UNPACED, "cluster": PUNCTUAL}
        super().__init__(db, ManualClock(), **defaults | options)
        self.auth = {"Authorization": f"Bearer {self.api_key}"}
        self.http = httpx.Client(base_url=self.url, transport=self.transport(), headers=self.auth)

    def create(self, machine_id, **body):
        env = {"CURIO_LISTEN": f"127.1.0.1:{machine_id}", "CURIO_NODE_NAME": f"node-{machine_id}"}
        body = {"image": "curio:1", "disk": 250, "env": env} | body
        return self.http.put(f"/api/v0/asks/{self.offer_id(machine_id)}/", json=body)

    def rent(self, machine_id, **body):
        return self.create(machine_id, **body).json()["new_contract"]

    def booted(self, workers):
        ids = [self.rent(n + 1) for n in range(workers)]
        self.advance(hours=1)
        return ids

    def search(self, **body):
        return self.http.post("/api/v0/bundles/", json=body)

    def show(self, id):
        return self.http.get(f"/api/v0/instances/{id}/").json()["instances"]

    def set_state(self, id, state):
        return self.http.put(f"/api/v0/instances/{id}/", json={"state": state})

    def reboot(self, id):
        return self.http.put(f"/api/v0/instances/reboot/{id}/", json={})

    def destroy(self, id):
        return self.http.delete(f"/api/v0/instances/{id}/")

    def rpc(self, method, *params):
        body = {"jsonrpc": "2.0", "id": 1, "method": f"CurioWeb.{method}", "params": params}
        return self.http.post(RPC, json=body).json()

    def count(self, rows):
        return self.db.rows(f"SELECT count(*) FROM {rows}")[0][0]
