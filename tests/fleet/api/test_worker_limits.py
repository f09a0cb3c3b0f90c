from datetime import timedelta

import pytest

from proofherd.settings import RATE_LIMITS


@pytest.fixture(autouse=True)
def _limited(settings, monkeypatch):
    settings.RATE_LIMITS = {"worker requests": (5, 60), "log batches": (4, 60)}
    monkeypatch.setattr("fleet.access.rate_limits._counts", {})


def test_the_limits_are_those_that_the_manual_states():
    assert (RATE_LIMITS.get("worker requests"), RATE_LIMITS.get("log batches")) == ((300, 60), (120, 60))


def test_past_its_rate_a_token_is_refused_after_one_read_and_others_are_not(pair, django_assert_num_queries):
    worker, other = pair
    assert [worker.post("/heartbeat", body).status_code for body in ({}, {}, {}, {}, "{")] == [200] * 4 + [400]
    for path in ("/heartbeat", "/register", "/param-done", "/bench-done", "/running", "/api/log-push"):
        with django_assert_num_queries(1):
            reply = worker.post(path, "not even parsed")
        assert (reply.status_code, reply["Retry-After"]) == (429, "60")
    assert "5 worker requests in 60 seconds" in reply.json()["error"]
    assert other.post("/heartbeat").status_code == 200
    worker.herd.clock.advance(timedelta(minutes=1))
    assert worker.post("/heartbeat").status_code == 200


def test_a_flood_of_lines_is_refused_whole_and_costs_no_heartbeat(worker):
    assert [worker.push("line\n" * lines).status_code for lines in (501, 251)] == [204, 429]
    assert (worker.row.log.count(), worker.post("/heartbeat").status_code) == (501, 200)
    worker.herd.clock.advance(timedelta(minutes=1))
    assert (worker.push("line\n" * 251).status_code, worker.row.log.count()) == (204, 752)
