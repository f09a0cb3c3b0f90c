"""The real manager, the real supervisor and the simulator, all over HTTP."""

from dataclasses import replace
from io import StringIO

import httpx
from django.core.management import call_command

from fleet.rules.lifecycle import Phase, Stage
from proofherd.config.parsing import worker_env
from sim.rig import outside_of
from sim.simulator import Call, Machine

PASSWORD = """it's a "pass word" $HOME $(false) `false` \\ ;"""


def test_an_offer_becomes_a_proving_worker_that_is_drained_and_confirmed_gone(live_server, make_herd, settings, box):
    settings.PUBLIC_URL = live_server.url
    settings.WORKER_ENV = worker_env({"PROOFHERD_WORKER_CURIO_DB_PASSWORD": PASSWORD})
    herd, token = make_herd(demand=40, machines=[Machine(1, boot_hours=0.05)]), StringIO()
    call_command("token", "test", "--role", "operator", stdout=token)
    sim, headers = herd.sim, {"Authorization": f"Bearer {token.getvalue().strip()}"}
    with sim.serve() as url, httpx.Client(base_url=live_server.url, headers=headers, timeout=60) as operator:
        herd.outside.vast.close()
        herd.outside = replace(outside_of(sim, url), web=None)  # With no web RPC, the drain is the supervisor's.

        [offer] = operator.get("/api/offers").raise_for_status().json()["offers"]
        vast_id = operator.post("/api/deploy", json={"offer_id": offer["id"]}).raise_for_status().json()["instance_id"]
        [create] = sim.calls_to(Call.CREATE)
        box.start(create.body["onstart"], **create.body["env"], VAST_CONTAINERLABEL=f"C.{vast_id}")

        def instance():
            return herd.instance(vast_id)

        def pass_five_minutes():
            sim.advance(minutes=5)
            now = herd.clock.now()
            box.until(lambda: instance().report_at >= now)
            herd.monitor()

        curio = box.curio()
        box.until(lambda: instance().stage == Stage.RUNNING and instance().curio_running)
        assert (instance().bench_rate, instance().bench_passed, instance().progress) == (84.72, True, 1)
        assert instance().curio_version.startswith("1.28.1")
        assert curio["command"][2:6] == ["--listen", instance().curio_address, "--name", instance().label]
        assert curio["env"]["CURIO_DB_PASSWORD"] == PASSWORD
        assert "PROOFHERD_TOKEN" not in curio["env"]

        for _ in range(4):
            pass_five_minutes()
        assert instance().phase == Phase.WORKING
        assert instance().proofs > 0
        assert instance().round_trips
        box.until(lambda: instance().log.filter(source="curio", text="connecting with password [secret]").exists())
        seen = box.log + (box.root / "etc/environment").read_text()
        assert PASSWORD not in seen
        assert create.body["env"]["PROOFHERD_TOKEN"] not in seen

        box.switch("proving")
        sim.add_burst(200)
        pass_five_minutes()
        killed = operator.post("/api/kill", json={"vast_id": vast_id, "override": True}).raise_for_status().json()
        assert killed["action"]["outcome"] == "draining"
        box.until(lambda: box.runs("curio", "cli", "--machine", instance().curio_address, "cordon"))
        pass_five_minutes()
        assert instance().phase == Phase.DRAINING
        assert box.alive("curio", "run") == [curio["pid"]]

        box.switch("proving", on=False)
        box.until(lambda: instance().curio_running is False)
        assert not box.alive("curio", "run")
        assert not sim.calls_to(Call.DESTROY)
        herd.monitor()
        box.stop()
        sim.advance(minutes=2)
        herd.monitor()
        assert (instance().phase, sim.rented) == (Phase.GONE, {})
        assert instance().actions.get(kind="destroy").outcome == "done"
