import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from fleet.models import Action, Instance, Machine, Record
from fleet.operator import logs, notes
from sim.simulator import Machine as Box
from tests.fleet.views.conftest import block


def test_a_machine_never_rented_has_a_page_and_can_be_given_a_stance_and_found(market, admin_client):
    def found(**query):
        return re.findall(r'href="/machines/(\d+)"', admin_client.get("/machines", query).text)

    assert "never rented" in admin_client.get("/machines/77").text
    refused = admin_client.post("/machines/77/stance", {"stance": "avoid", "reason": "Noisy fans", "days": "soon"})
    assert ("Enter a number" in refused.text, "Noisy fans" in refused.text, Machine.objects.count()) == (True, True, 0)
    admin_client.post("/machines/77/stance", {"stance": "avoid", "reason": "Noisy fans", "days": "2"})
    assert Machine.objects.get().stance_expires_at == market.clock.now() + timedelta(days=2)
    block(market, 5, expires_at=market.clock.now())
    assert (found(q=" FANS 7"), found(stance="avoid"), found(stance="blocked")) == (["77"], ["77"], [])
    assert "the limit is 200" in admin_client.get("/machines", {"q": "x" * 201}).text
    for path in ("/machines/0", f"/machines/{10**30}", f"/instances/{10**30}"):
        assert admin_client.get(path).status_code == 404


def test_the_delivered_rate_is_over_busy_time_and_queries_do_not_grow_with_rows(make_herd, admin_client):
    herd = make_herd(demand=25, machines=[Box(1, benchmark=60), Box(2, price=0.9)], policy={"target_rate": 25})
    herd.boot().run(hours=2, every=30)
    row, now = Instance.objects.get(), herd.clock.now()
    rates = admin_client.get("/machines/1").context["charts"][0]["lines"][0]["series"].points
    assert [rate for _, rate in rates if rate][-1] == pytest.approx(60, rel=0.1)

    def queries():
        with CaptureQueriesContext(connection) as made:
            for path in ("/offers", "/machines", "/machines/1", f"/instances/{row.vast_id}"):
                assert admin_client.get(path).status_code == 200
        return len(made)

    def grow(numbers):
        for n in numbers:
            for machine_id in (2, n):
                notes.add(machine_id, f"Note {n}", author="ann", by_operator=True, now=now)
            for machine_id in (1, 2, n):
                Record.objects.create(machine_id=machine_id, gpu_name=f"GPU {n}", num_gpus=1)
            Instance.objects.create(vast_id=n, machine_id=1, phase="gone", phase_since=now, created_at=now)
            Action.objects.create(created_at=now, updated_at=now, kind="stop", instance=row, machine_id=1)
            logs.append(row, f"source {n}", "A line", now)

    grow([100])
    queries()
    few = queries()
    grow(range(101, 110))
    assert queries() == few
