import pytest
from django.test import Client

from fleet.access import rate_limits
from fleet.models import Token
from proofherd.settings import RATE_LIMITS


@pytest.fixture(autouse=True)
def _real_limits(settings, monkeypatch):
    settings.RATE_LIMITS = RATE_LIMITS
    monkeypatch.setattr(rate_limits, "_counts", {})


def caller(name, role="operator"):
    return Client(headers={"Authorization": f"Bearer {Token(name=name, role=role).mint()}"})


def use_all_but_one(limit, who, now):
    for _ in range(RATE_LIMITS[limit][0] - 1):
        rate_limits.count(limit, who, now)


@pytest.mark.parametrize(
    ("limit", "method", "path", "status"),
    [
        ("requests", "GET", "/api/policy", 200),
        ("offer searches", "GET", "/api/offers", 200),
        ("diagnoses", "POST", "/api/instances/7/diagnose", 404),
        ("messages", "POST", "/api/agent/messages", 200),
    ],
)
def test_a_caller_over_a_limit_is_told_how_long_to_wait_and_holds_up_nobody_else(herd, limit, method, path, status):
    def ask(client):
        return client.generic(method, path, '{"text": "Hello."}', "application/json")

    ada, (most, period) = caller("ada"), RATE_LIMITS[limit]
    use_all_but_one(limit, "operator ada", herd.clock.now())
    assert ask(ada).status_code == status
    herd.clock.sleep(20)
    refused = ask(ada)
    assert (refused.status_code, int(refused["Retry-After"])) == (429, pytest.approx(period - 20, abs=7))
    assert f"{most:,} {limit}" in refused.json()["error"]
    assert ask(caller("bob")).status_code == status
    herd.clock.sleep(int(refused["Retry-After"]))
    assert ask(ada).status_code == status


def test_bad_tokens_are_limited_and_a_good_one_from_the_same_address_still_works(herd):
    guesser = Client(headers={"Authorization": "Bearer pht_guess"})
    use_all_but_one("bad tokens", "127.0.0.1", herd.clock.now())
    paths = ("/api/policy", "/api/policy", "/api/openapi.json")
    assert [guesser.get(path).status_code for path in paths] == [401, 429, 429]
    assert caller("ada").get("/api/policy").status_code == 200


def test_a_body_over_a_mebibyte_is_refused_unread_on_any_route(db, client, django_assert_num_queries):
    full = '{"text": "Hello."}'.ljust(2**20)
    assert caller("ada").post("/api/agent/messages", full, "application/json").status_code == 200
    with django_assert_num_queries(0):
        api = client.post("/api/agent/messages", full + " ", "application/json")
        page = client.post("/login", {"username": full}, headers={"Accept": "text/html"})
    assert (api.status_code, page.status_code) == (413, 413)
    assert api.json()["error"] == page.text == "The body is over the limit of 1,024 KiB."
