import json
import shlex
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError

from fleet.models import Action, PolicyVersion
from fleet.upgrades import FIRST_FILTER
from sim.clock import ScaledClock
from sim.curio_db import SqliteCluster
from sim.listings import REAL
from sim.simulator import Call, Fail, Simulator
from tests.fleet.management.test_commands import run
from tests.support.command import proofherd
from tests.support.listings import machines_of, real_market


@pytest.fixture
def real(make_herd):
    return make_herd(machines=real_market())


def quoted(*arguments):
    return json.loads(run("quote", "--json", *arguments))


def test_it_needs_only_the_key_in_a_home_that_does_not_exist(tmp_path):
    now, home = datetime.now(UTC), tmp_path / "home"
    sim = Simulator(SqliteCluster(tmp_path / "curio.db"), ScaledClock(now, now, 1), machines=real_market())
    with sim.serve() as url:
        done = proofherd("quote", "--rate", "200", "--json", home=home, VAST_URL=url, VAST_API_KEY=sim.api_key)
    sim.db.close()
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["expected_rate"] >= 200
    assert {call.call for call in sim.calls} == {Call.SEARCH}
    keyless = proofherd("quote", home=home)
    assert (keyless.returncode, keyless.stdout, keyless.stderr.count("\n")) == (2, "", 1)
    assert ("VAST_API_KEY" in keyless.stderr, "CURIO" in keyless.stderr) == (True, False)


def test_it_changes_nothing_and_names_what_a_cycle_then_rents_whatever_is_rented_already(real):
    real.policy(target_rate=300)
    versions, made = PolicyVersion.objects.count(), quoted()
    assert (Action.objects.count(), real.sim.rented, PolicyVersion.objects.count()) == (0, {}, versions)
    real.sim.advance(hours=1)
    assert [action.machine_id for action in real.cycle().actions] == [each["machine_id"] for each in made["machines"]]
    assert quoted("--rate", "100")["expected_rate"] >= 100


def test_the_sums_count_traffic_and_each_guess_says_how_sure_it_is(real):
    made, text = quoted("--rate", "200"), run("quote", "--rate", "200")
    assert made["dph"] > sum(each["dph"] for each in made["machines"])
    assert made["running_usd_per_1000"] == pytest.approx(1000 * made["dph"] / made["expected_rate"])
    assert made["running_usd_per_1000"] < min(20, made["usd_per_1000"])
    for each in made["machines"]:
        assert each["likely_rates"][0] < each["expected_rate"] < each["likely_rates"][1]
        [line] = [line for line in text.splitlines() if line.startswith(str(each["offer_id"]))]
        assert each["rate_basis"] in line
    assert f"${made['dph']:.2f}, with disks" in text


def test_the_limits_that_it_suggests_reach_the_rate(real):
    short = quoted("--rate", "900")
    assert short["expected_rate"] < 900
    run(*shlex.split(short["shortfall"][1].partition("proofherd ")[2]))
    enough = quoted("--rate", "900")
    assert (enough["expected_rate"] >= 900, enough["shortfall"]) == (True, [])
    assert "A looser offer_filter" in run("quote", "--rate", "90000")


def test_a_rate_is_read_as_it_is_printed_and_the_smallest_gets_a_machine(real):
    assert run("quote", "--rate", "1,000").startswith("For 1,000 proofs/h")
    assert len(quoted("--rate", "1")["machines"]) == 1


def test_a_machine_expected_under_the_pass_mark_is_named(make_herd):
    herd = make_herd(machines=machines_of([replace(REAL[0], ram_gb=140)]))
    assert "Machine 1 is expected under the pass mark of 30" in run("quote")
    herd.policy(min_rate=15)
    assert "pass mark" not in run("quote")


def test_a_filter_that_leaves_nothing_is_explained(real):
    real.policy(offer_filter=FIRST_FILTER)
    text = run("quote")
    assert ("would rent nothing" in text, "dph<=0.9 removes" in text) == (True, True)
    assert quoted()["usd_per_1000"] is None


def test_a_hosts_text_cannot_steer_the_terminal(make_herd):
    make_herd(machines=machines_of([replace(REAL[10], gpu="RTX\x1b[2J\n4090")]))
    assert "2x RTX [2J 4090" in run("quote")


@pytest.mark.parametrize("rate", ["0", "-5", "nan", "fast", "", "1,5", "1e9"])
def test_a_bad_rate_is_refused_before_any_search(real, rate):
    with pytest.raises(CommandError, match="--rate") as refusal:
        run("quote", f"--rate={rate}")
    assert (refusal.value.returncode, real.sim.calls) == (2, [])


def test_a_search_that_cannot_be_made_is_an_error_and_not_an_empty_market(real):
    real.sim.fail_next(Call.SEARCH, Fail.BAD_KEY)
    with pytest.raises(CommandError, match="key"):
        run("quote")
    real.outside.vast.budget.block(real.clock.now() + timedelta(hours=1), real.clock.now())
    with pytest.raises(CommandError, match="quota is short"):
        run("quote")
