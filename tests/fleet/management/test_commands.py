from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from fleet.models import PolicyVersion, Token, current_policy
from tests.support.command import proofherd
from tests.support.orders import command, spend, three_workers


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


def test_a_budget_under_what_is_spent_shows_its_effect_and_a_terminal_may_shrink_instead(make_herd):
    herd = three_workers(make_herd)
    spend(herd, 49)
    with pytest.raises(CommandError, match="Nothing was changed"):
        command("policy", "daily_budget=24", typed="\n")
    said = command("policy", "daily_budget=24", "idle_rate=7", typed="s\n")
    assert "will stop 3 instances" in said
    assert "shrink to what $24 a day sustains" in said
    policy = current_policy()
    assert (policy.daily_budget, policy.idle_rate, 0.7 < policy.max_dph <= 24 / 25) == (240, 7, True)
    herd.run(minutes=30)
    assert (len(herd.sim.rented), len(herd.sim.live) in (1, 2)) == (3, True)


def test_a_script_sets_a_limit_at_once_and_is_told_what_would_be_destroyed(make_herd):
    herd = three_workers(make_herd)
    assert "[y/N" not in command("policy", "max_dph=9", typed="")
    assert "for 15 min, 2 instances" in command("policy", "max_instances=1")
    herd.run(minutes=30)
    assert len(herd.sim.rented) == 1
