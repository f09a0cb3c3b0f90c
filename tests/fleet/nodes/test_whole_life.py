"""A dedicated rental from its offer to its end, over real SSH. Vast.ai, Curio and cuzk are stand-ins."""

import json
from contextlib import suppress
from pathlib import Path

import httpx
from django.test import Client

from fleet.models import Instance
from fleet.rules.lifecycle import Phase
from fleet.rules.state import Link
from proofherd.config.parsing import NODE_PREFIX, worker_env
from sim.simulator import Call
from tests.support.sshd import descendants

NODES = {"CURIO_DB_PASSWORD": "planted-writing-login", "FULLNODE_API_INFO": "planted-lotus-token:/ip4/127.0.0.1/tcp/1"}
OURS = {
    "VAST_API_KEY": "planted-vast-key",
    "CURIO_DB_URL": "postgresql://planted-reader:planted-reading-login@127.0.0.1:1/db",
    "PROOFHERD_WORKER_CURIO_DB_PASSWORD": "planted-colocated-login",
    "PROOFHERD_WORKER_TUNNEL_COMMAND": "planted-tunnel",
    **{f"{NODE_PREFIX}{name}": value for name, value in NODES.items()},
}


def test_an_offer_proves_over_ssh_outlives_a_cut_and_is_drained_and_confirmed_gone(rig, settings, monkeypatch):
    box, cluster, sim = rig.box, rig.cluster, rig.sim
    for name, value in (OURS | {"SSH_AUTH_SOCK": str(rig.root / "planted-agent")}).items():
        monkeypatch.setenv(name, value)
    settings.WORKER_ENV, settings.NODE_ENV = worker_env(OURS), worker_env(OURS, NODE_PREFIX)
    settings.CURIO_DSN, settings.SECRETS = OURS["CURIO_DB_URL"], list(NODES.values())
    cluster.tell({"megabytes": "51"})
    box.seconds(heartbeat=1)
    keeper = rig.keep()

    rented = rig.rent()
    box.start(rented.create["onstart"], **rented.create["env"], VAST_CONTAINERLABEL=f"C.{rented.vast_id}")
    rig.boot([rented])
    rig.running()
    instance, [node] = rented.instance, cluster.runs
    assert (instance.bench_rate, instance.report.params) == (84.72, ["porep", "snap"])
    assert (box.root / "var/lib/proofherd/supervisor.zip").exists()

    # What the node is given
    folder = rig.root / "nodes" / instance.label
    assert (node["cwd"], node["repo_path"]) == (str(folder), str(folder / "repo"))
    assert node["listen"] == node["env"]["CURIO_LISTEN"] == instance.curio_address
    assert not node["listen"].endswith(":12300")
    assert (node["layers"], node["env"]["CURIO_DB_NAME"]) == ("proofherd-dedicated", "db")
    assert {name: value for name, value in node["env"].items() if "planted" in value} == NODES
    rig.until(instance.log.filter(source="curio", text="connected with password [hidden]").exists)

    cluster.add_tasks(2)
    rig.until(lambda: len(cluster.proved) == 2)
    rig.pass_minutes(1)
    assert (rented.instance.phase, rented.instance.proofs) == (Phase.WORKING, 2)

    def requests():
        return box.log.count("proving 51000000 bytes")

    # A cut, with two proofs in flight
    box.switch("proving")
    cluster.add_tasks(2)
    rig.until(lambda: requests() == 4)
    rented.sshd.stop()
    rig.until(lambda: not cluster.alive and rented.node.link == Link.DOWN and not rented.node.answers)
    cluster.add_tasks(1)
    rig.pass_minutes(1)
    assert cluster.column("SELECT retries FROM harmony_task") == [0, 0, 0]
    assert len(cluster.runs) == 1
    box.switch("proving", on=False)
    rented.sshd.start()
    rig.until(lambda: len(cluster.proved) == 5)
    rig.pass_minutes(1)
    assert (cluster.failed, rented.node.cuzk_failed_at) == ([], None)
    assert (rented.instance.proofs, rented.instance.errors) == (5, 0)
    assert list(instance.actions.values_list("kind", flat=True)) == ["launch"]

    _check_what_it_reaches(rig, rented)
    _check_what_it_holds(rig, rented, keeper.rentals[instance.pk].link.ssh)

    # A drain, with one proof in flight
    box.switch("proving")
    cluster.add_tasks(1)
    rig.until(lambda: requests() == 8)
    rig.pass_minutes(1)
    operator = Client(headers={"Authorization": f"Bearer {rig.token}"})
    reply = operator.post("/api/kill", {"vast_id": rented.vast_id, "override": True}, content_type="application/json")
    assert reply.json()["action"]["outcome"] == "draining"
    rig.until(lambda: rented.instance.cordoned_at)
    assert cluster.cordoned == [instance.curio_address]
    cluster.add_tasks(1)
    rig.pass_minutes(1)
    assert (rented.instance.phase, sim.calls_to(Call.DESTROY)) == (Phase.DRAINING, [])
    box.switch("proving", on=False)
    rig.until(lambda: len(cluster.proved) == 6)
    rig.pass_minutes(1)
    box.stop()
    rig.until(lambda: instance.pk not in keeper.rentals)
    rig.pass_minutes(2)
    assert (rented.instance.phase, rented.vast_id in sim.rented) == (Phase.GONE, False)
    assert instance.actions.get(kind="destroy").outcome == "done"
    assert (cluster.alive, cluster.failed, cluster.column("SELECT owner_id FROM harmony_task")) == ([], [], [None])
    rig.until(lambda: not folder.exists() and not descendants(rented.sshd.process.pid))


def _check_what_it_reaches(rig, rented):
    other = rig.rent()
    stranger, own = other.instance, {"uuid": rented.instance.uuid}

    def status(token, method, path, body=None):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.request(method, rented.url + path, json=body, headers=headers, timeout=60).status_code

    assert status(rented.token, "POST", "/param-done", own) == 200
    assert Client().get("/api/dashboard", headers={"Authorization": f"Bearer {rig.token}"}).status_code == 200
    for path in ("/api/dashboard", "/status", "/login", "/admin/", "/healthz", "/static/admin/css/base.css"):
        assert status(rig.token, "GET", path) == 404, path
    assert status(rig.token, "POST", "/api/kill", {"vast_id": other.vast_id}) == 404
    assert status(rig.token, "POST", "/param-done", own) == 401
    assert status(other.token, "POST", "/param-done", {"uuid": stranger.uuid}) == 401
    assert status(other.token, "POST", "/heartbeat", {}) == 401
    assert status(rented.token, "POST", "/param-done", {"uuid": stranger.uuid}) == 403
    assert Instance.objects.filter(pk=stranger.pk, param_done_at=None, report_at=None, token_used=False).exists()


def _check_what_it_holds(rig, rented, ssh):
    box = rig.box
    files = [path for path in box.root.rglob("*") if path.is_file() and not path.is_symlink()]
    # The stand-ins have written their environments to one of those files.
    held = [json.dumps(rented.create).encode(), Path(f"/proc/{box.supervisor}/environ").read_bytes()]
    for path in files:
        with suppress(FileNotFoundError):
            held.append(path.read_bytes())
    for secret in ("planted", "PRIVATE KEY", rig.sim.api_key, rig.token, rented.instance.curio_address):
        assert not any(secret.encode() in each for each in held), secret
    assert "tcpip-forward" in rented.sshd.log
    assert "ctype session" not in rented.sshd.log  # An agent is forwarded only within one.
    assert "auth-agent" not in rented.sshd.log
    pids = descendants(ssh._process.pid)
    assert pids
    assert not any(b"planted" in Path(f"/proc/{pid}/environ").read_bytes() for pid in pids)
