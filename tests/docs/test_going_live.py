import re
import shlex
from io import StringIO
from string import Template

from django.core.management import call_command
from django.test import Client

from fleet.models import current_policy
from fleet.rules.policy import Policy
from proofherd.doctor import scripts
from sim.simulator import Call
from tests.docs.manual import lines_in_blocks, page


def test_it_has_six_steps_and_shows_the_sql_that_doctor_prints():
    text = page("going-live.md")
    assert re.findall(r"^## (\d+)\. ", text, re.M) == list("123456")
    printed = [line.strip() for line in scripts.reader(Policy()).splitlines() if not line.startswith("--")]
    assert lines_in_blocks(text, "sql") == printed


def test_the_pages_commands_rent_one_instance_that_proves_and_then_stops_billing(make_herd):
    herd, names = make_herd(policy={"mode": "observe", "image": ""}), {}
    lines = lines_in_blocks(page("going-live.md"), "sh")
    script = [
        line.replace("TOKEN=$(", "").rstrip(")") for line in lines if line.startswith(("proofherd", "api ", "TOKEN="))
    ]

    def run(expected):
        program, *words = shlex.split(Template(line := script.pop(0)).substitute(names), comments=True)
        assert expected in line
        if program == "proofherd":
            call_command(*words, stdout=(out := StringIO()))
            return out.getvalue()
        client = Client(headers={"Authorization": f"Bearer {token}"})
        reply = client.generic(*words[:2], "".join(words[2:]), "application/json")
        assert reply.status_code == 200, reply.text
        return reply.json()

    assert "it would rent 4 machines" in run("quote")
    assert "migrate" in script.pop(0)
    run("layout=dedicated")
    herd.cycle()
    assert "ok           Search" in run("doctor")
    token = run("token").strip()
    names["OFFER"] = run("/api/offers")["offers"][0]["id"]
    names["ID"] = run("/api/deploy")["instance_id"]
    assert run("/api/instances")["stage"] == "loading"
    herd.run(minutes=90, every=15)
    trial = herd.instance(names["ID"])
    assert (trial.phase, trial.stage, trial.layout, trial.proofs > 0) == ("working", "running", "dedicated", True)

    run("/pin")
    assert run("/destroy")["action"]["outcome"] == "draining"
    herd.run(minutes=20, every=10)
    assert run("/api/instances")["phase"] == "gone"
    bill = herd.sim.bill
    herd.run(hours=1, every=60)
    assert (herd.sim.bill, len(herd.sim.calls_to(Call.CREATE)), "charges" in herd.alerts) == (bill, 1, False)
    assert abs(run("/api/ledger")["items"][0]["total"] - bill) < 0.01
    run("statement")

    while script:
        run("policy")
    assert current_policy().mode == "auto"
