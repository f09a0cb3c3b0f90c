from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from fleet.models import PolicyVersion, Token, current_policy
from tests.support.command import proofherd


def run(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue()


def test_policy_sets_all_of_its_values_or_none(db):
    assert "max_dph=4\n" in run("policy", "max_dph=4", "tasks=PoRep,PSProve", "offer_filter=dph<=0.5 num_gpus=1")
    with pytest.raises(CommandError, match="Nothing was changed"):
        run("policy", "max_dph=1", "mode=fast")
    assert (current_policy().max_dph, current_policy().offer_filter) == (4, "dph<=0.5 num_gpus=1")
    assert PolicyVersion.objects.get().author == "command line"


def test_a_stored_policy_that_cannot_be_understood_permits_nothing_until_mended(herd):
    PolicyVersion.objects.create(values={"mode": "auto", "max_dph": "?"})
    with pytest.raises(Exception, match="stored policy is invalid"):
        herd.cycle()
    run("policy", "max_dph=2")
    assert current_policy().max_dph == 2


def test_a_bad_policy_value_gives_one_line(tmp_path):
    proofherd("migrate", home=tmp_path / "home")
    result = proofherd("policy", "max_dph=ten", home=tmp_path / "home")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "max_dph" in result.stderr


def test_a_token_is_printed_alone_stored_hashed_and_opens_the_api(db, client):
    [token] = run("token", "grafana", "--role", "viewer").splitlines()
    assert token not in str(Token.objects.values().get())
    assert client.get("/api/agent/perf").status_code == 401
    assert client.get("/api/agent/perf", headers={"Authorization": f"Bearer {token}"}).status_code == 200
