import json

import httpx
import pytest

from tests.vast.fakes import KEY, Script, create
from vast import AccountRefused, AuthError, OfferGone, RateLimited, Unclear, VastError


def test_create_rents_on_demand_and_returns_the_instance_id():
    script = Script({"success": True, "new_contract": 900, "instance_api_key": "secret"})
    assert create(script.client, env={"A": "b"}) == 900
    assert script.requests[0].url.path == "/api/v0/asks/5/"
    assert script.body == {
        **{"image": "worker:1", "label": "herd-1", "disk": 250, "env": {"A": "b"}, "onstart": "run"},
        **{"client_id": "me", "runtype": "ssh_direc ssh_proxy", "cancel_unavail": True},
    }


@pytest.mark.parametrize(
    ("reply", "instance_id"),
    [
        (httpx.ReadTimeout("timed out"), None),
        (httpx.RemoteProtocolError("disconnected"), None),
        ((502, "<html>Bad gateway</html>"), None),
        ((500, {"error": "no_such_ask"}), None),
        ({"success": False, "error": "insufficient_credit"}, None),
        ({"success": False, "new_contract": 900}, 900),
        ((400, {"new_contract": 900}), 900),
        ({"success": True}, None),
        ('{"success": true, "instance_api_key": "s3cret', None),
        ([], None),
    ],
)
def test_a_create_that_may_have_rented_is_unclear_and_is_not_repeated(reply, instance_id):
    script = Script(reply)
    with pytest.raises(Unclear) as caught:
        create(script.client)
    assert (caught.value.instance_id, len(script.requests)) == (instance_id, 1)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ((404, {"error": "invalid_args", "msg": "error 404/3603: no_such_ask Instance type by id 5"}), OfferGone),
        ((410, {"error": "no_such_ask"}), OfferGone),
        ((400, {"error": "insufficient_credit"}), AccountRefused),
        ((403, {"error": "spend_rate_limit"}), AccountRefused),
        ((429, {"error": "spend_rate_limit"}), AccountRefused),
        ((404, {"error": "auth_error", "msg": "Invalid user key"}), AuthError),
        ((429, "API requests too frequent endpoint threshold=4.5"), RateLimited),
        ((403, {"error": "invalid_args", "msg": "Offer 5 is not your own."}), VastError),
        ((308, "", {"location": "/elsewhere/"}), VastError),
        (httpx.ConnectError("refused"), VastError),
    ],
)
def test_a_definite_refusal_has_its_own_type_and_is_not_repeated(reply, kind):
    script = Script(reply)
    with pytest.raises(VastError) as caught:
        create(script.client)
    assert (type(caught.value), len(script.requests)) == (kind, 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image": "i" * 1025}, "image is 1,025"),
        ({"image": " "}, "no image"),
        ({"label": "l" * 257}, "label is 257"),
        ({"onstart": "o" * 4049}, "onstart is 4,049"),
        ({"env": {"A": "v" * 32768}}, "env is"),
        ({"env": {"A": "\udcff"}}, "invalid text"),
        ({"disk_gb": 7}, "at least 8"),
    ],
)
def test_a_create_past_a_limit_is_never_sent(changes, cause):
    script = Script()
    with pytest.raises(VastError, match=cause):
        create(script.client, **changes)
    assert script.requests == []


@pytest.mark.parametrize("status", [200, 400, 500])
def test_an_error_that_echoes_our_input_shows_no_secret(status):
    env = {"SSH_KEY": "BEGIN\nzq1\nEND", "TOKEN": "zq2abcdefghijklmnop", "PIN": "zq3"}
    echo = f"bad env\n{json.dumps(env)} {env} {env['TOKEN'][:10]}... {KEY}"
    with pytest.raises(VastError, match="bad env") as caught:
        create(Script((status, {"success": False, "msg": echo})).client, env=env)
    assert not any(leak in str(caught.value) for leak in ("zq", KEY, "\n"))
