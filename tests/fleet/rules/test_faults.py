"""Each way an instance fails ends with it mended or confirmed gone, a plain cause, and the right record."""

import math

import pytest

from fleet.models import Action, Instance, Machine, Record, Sample
from sim.simulator import Call, Fail, VastSettings
from sim.simulator import Machine as Box

ONE = {"demand": 50, "policy": {"target_rate": 50}, "reports": True}
FIRST = 20_000_001
RATE_LIMITED = (
    "Error response from daemon: unexpected status from HEAD request to "
    "https://registry-1.docker.io/v2/example/worker/manifests/1: 429 Too Many Requests"
)


def with_cheapest(make_herd, **flaws):
    """The plan rents machine 1 first, and has sound ones to fall back on."""
    herd = make_herd(machines=[Box(1, price=0.40, **flaws), Box(2), Box(3)], **ONE)
    herd.sim.advance(hours=1)
    return herd


@pytest.fixture
def booting(make_herd):
    herd = with_cheapest(make_herd)
    herd.cycle()
    return herd


@pytest.fixture
def working(booting):
    booting.cycles(10, 50, 10, 10)
    assert booting.sim.live == [FIRST]
    return booting


def assert_replaced(herd, cause, *, failed_boots=0, crashes=0):
    instance, record = herd.instance(FIRST), Record.objects.get(machine=1)
    assert instance.phase == "gone"
    assert FIRST not in herd.sim.rented
    assert cause in instance.end_reason
    assert Action.objects.get(kind="destroy", vast_id=FIRST).outcome == "done"
    assert (record.failed_boots, record.crashes) == (failed_boots, crashes)
    assert record.machine.failures == failed_boots + crashes
    assert len(herd.sim.rented) == 1


def test_one_that_never_starts_is_given_up_within_half_an_hour(make_herd):
    herd = with_cheapest(make_herd, boots=False)
    herd.run(minutes=25)
    assert_replaced(herd, "never started", failed_boots=1)


def test_a_manager_that_was_down_does_not_take_silence_for_failure(make_herd):
    herd = with_cheapest(make_herd, boots=False)
    herd.cycle()
    herd.run(minutes=5)
    assert herd.run(minutes=40, every=40) == []


def test_an_image_that_the_registry_lacks_is_not_the_machines_fault(make_herd):
    herd = with_cheapest(make_herd)
    herd.sim.fail_image_pull()
    herd.run(minutes=20)
    assert_replaced(herd, "could not pull the image")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("created", "Error: GPU error, unable to start instance."),
        ("created", "Error response from daemon: OCI runtime create failed"),
        ("created", "failed to inject CDI devices: unresolvable CDI devices"),
        ("created", "Words that no list has"),
        ("loading", "nvidia-container-cli: device error: 0: unknown device"),
        ("loading", "write /var/lib/docker/tmp/blob: no space left on device"),
        ("loading", "Secrets fetch failed: 401 Unauthorized"),
        ("loading", RATE_LIMITED),
    ],
)
def test_a_start_whose_error_stands_is_given_up_within_half_an_hour(make_herd, status, message):
    herd = with_cheapest(make_herd)
    herd.sim.hold_up_start(status, message)
    herd.cycle()
    herd.run(minutes=30)
    assert_replaced(herd, "could not", failed_boots=1)
    assert Instance.objects.filter(machine=1).count() == 1


@pytest.mark.parametrize(
    ("status", "message", "minutes"),
    [
        ("created", "Error: GPU error, unable to start instance.", 15),
        ("loading", "Error: could not fetch it. Retrying in 1 second", 40),
        ("loading", "failed to resolve reference {image}: not found", 40),
        ("loading", "Unpacking liberror-perl and libgpg-error-dev", 80),
        ("loading", "4f4fb700ef54: Pulling fs layer", 80),
        ("created", "Downloading {minute}0 MB, 1 error", 80),
    ],
)
def test_a_passing_error_or_a_slow_pull_is_left_alone(make_herd, status, message, minutes):
    herd = with_cheapest(make_herd)
    herd.sim.hold_up_start(status, message, minutes)
    herd.cycle()
    assert herd.run(minutes=minutes + 10) == []
    assert herd.instance(FIRST).status == "running"


def test_an_error_that_usually_passes_is_given_an_hour(make_herd):
    herd = with_cheapest(make_herd)
    herd.sim.hold_up_start("loading", "Could not resolve host: registry.example.com")
    herd.cycle()
    herd.run(minutes=70, every=10)
    assert_replaced(herd, "the host failed to fetch", failed_boots=1)


@pytest.mark.parametrize("message", [RATE_LIMITED, 'Get "https://ghcr.io/v2/example/worker/manifests/1": i/o timeout'])
def test_after_a_pull_that_one_host_failed_the_next_launch_goes_elsewhere(make_herd, message):
    herd = with_cheapest(make_herd)
    herd.sim.fail_image_pull(message=message)
    herd.run(minutes=20)
    assert_replaced(herd, "the host failed to fetch", failed_boots=1)
    assert Instance.objects.filter(machine=1).count() == 1


def test_a_private_image_needs_its_login(make_herd, settings):
    login = "-u puller -p open.sesame ghcr.io"
    herd = make_herd(machines=[Box(1)], vast=VastSettings(image_login=login), **ONE)
    herd.sim.advance(hours=1)
    herd.cycle()
    settings.IMAGE_LOGIN = login
    herd.run(minutes=80, every=10)
    assert_replaced(herd, "PROOFHERD_IMAGE_LOGIN")
    assert herd.sim.live == [FIRST + 1]
    assert [call.body.get("image_login") for call in herd.sim.calls_to(Call.CREATE)] == [None, login]


def test_a_stalled_download(booting):
    booting.supervisors[FIRST].download_stalls = True
    booting.run(minutes=30)
    assert_replaced(booting, "stuck at 30% of its download", failed_boots=1)


def test_a_slow_download_is_given_up_only_when_finishing_costs_more_than_starting_afresh(make_herd):
    herd = with_cheapest(make_herd, boot_hours=12)
    herd.run(minutes=50, every=10)
    assert_replaced(herd, "downloads too slowly", failed_boots=1)


@pytest.mark.slow
def test_a_download_that_is_slow_but_worth_finishing_is_kept(make_herd):
    herd = with_cheapest(make_herd, boot_hours=3.5)
    herd.run(hours=4, every=10)
    assert herd.sim.live == [FIRST]


def test_a_benchmark_under_the_pass_mark(make_herd):
    herd = with_cheapest(make_herd, benchmark=21)
    herd.policy(target_rate=40)  # Its benchmark lowers the guess for the others, and one must still do.
    herd.run(minutes=80, every=10)
    assert_replaced(herd, "benchmarked at 21 proofs/h, under the pass mark of 30", failed_boots=1)
    assert Sample.objects.get(kind="benchmark").value == 21


def test_a_machine_too_dear_for_its_speed_is_let_go_without_blame_and_not_rented_again(make_herd):
    herd = with_cheapest(make_herd, benchmark=40)
    herd.policy(max_cost_per_proof=0.009)
    herd.run(minutes=80, every=10)
    assert_replaced(herd, "under the pass mark of 44")
    assert Instance.objects.filter(machine=1).count() == 1


def test_latency_over_the_ceiling(booting):
    booting.supervisors[FIRST].round_trip_ms = 900
    booting.run(minutes=30)
    assert_replaced(booting, "900 ms from the cluster", failed_boots=1)
    assert Sample.objects.filter(kind="round_trip", record__machine=1).count() >= 3


def test_a_hung_curio_is_mended_by_a_restart(working):
    working.supervisors.hang_curio(FIRST)
    [restart] = working.run(minutes=30)
    assert "restarting Curio" in restart.reason
    assert (working.sim.live, working.sim.calls_to(Call.REBOOT)) == ([FIRST], [])
    assert Machine.objects.get(id=1).failures == 0


def test_a_lost_heartbeat_is_mended_by_a_reboot(working):
    working.sim.crash(FIRST, cured_by_reboot=True)
    assert [action.kind for action in working.run(minutes=40)] == ["restart"]
    assert working.sim.live == [FIRST]


def test_a_lost_heartbeat_that_nothing_mends(working):
    working.sim.crash(FIRST)
    working.run(minutes=30)
    assert_replaced(working, "no heartbeat", crashes=1)


def test_tasks_failing_fast_get_a_restart_then_a_reboot_then_a_replacement(working):
    working.sim.fail_tasks(FIRST)
    actions = working.run(minutes=70)
    assert [action.kind for action in actions] == ["restart", "restart", "destroy", "launch"]
    assert_replaced(working, "cuzk Prove RPC", crashes=1)
    assert Record.objects.get(machine=1).errors > 20


def test_output_that_collapses_with_no_errors(working):
    working.sim.collapse_output(FIRST)
    working.run(hours=2.5, every=10)
    assert_replaced(working, "proofs in 30 min of work", crashes=1)


def test_one_stopped_by_vast_is_started_again(working):
    working.sim.vast_stops(FIRST)
    actions = working.run(minutes=45)
    assert [action.kind for action in actions] == ["stop", "start"]
    assert "stopped by Vast.ai" in actions[0].reason
    assert working.sim.live == [FIRST]


def test_with_no_credit_the_disks_are_kept_until_a_top_up(working):
    working.sim.set_credit(0)
    assert [action.kind for action in working.run(hours=2, every=10)] == ["stop"]
    working.sim.top_up(100)
    working.run(minutes=40, every=10)
    assert working.sim.live == [FIRST]


def test_a_host_that_goes_offline(working):
    working.sim.host_offline(FIRST)
    working.run(minutes=25)
    assert_replaced(working, "offline", crashes=1)


def test_a_successor_boots_before_a_contract_ends(working):
    working.policy(challengers=False)  # Or its cheap machine is rented again.
    working.sim.end_contract(FIRST, in_minutes=180)
    for _ in range(17):
        working.run(minutes=10, every=10)
        assert working.sim.live
    assert_replaced(working, "end of its contract")


def test_a_curio_newer_than_the_clusters_is_refused_unless_the_policy_allows(booting):
    booting.sim.add_foreign_worker(rate=15)
    booting.cycle()
    booting.supervisors[FIRST].version = "1.29.0"
    booting.run(minutes=5)
    assert "Curio 1.29.0, newer than the cluster's own nodes (1.28.3)" in booting.alerts["curio_version"].text
    assert_replaced(booting, "could migrate their database")

    booting.policy(allow_newer_curio=True)
    [successor] = booting.sim.rented
    booting.supervisors[successor].version = "1.29.0"
    booting.run(minutes=65)
    assert booting.instance(successor).stage == "running"


@pytest.mark.parametrize("workers", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_the_same_error_on_every_worker_blames_no_machine(make_herd, workers):
    herd = make_herd(demand=50 * workers, policy={"target_rate": 50 * workers}, reports=True).boot()
    for vast_id in herd.sim.live:
        herd.sim.fail_tasks(vast_id)
    herd.run(minutes=100, every=10)
    assert not Machine.objects.filter(failures__gt=0)
    assert not Record.objects.filter(errors__gt=0)


@pytest.mark.parametrize("workers", [1, 5])
def test_after_a_tunnel_outage_of_twenty_minutes_the_same_fleet_proves_again(make_herd, workers):
    herd = make_herd(demand=50 * workers, policy={"target_rate": 50 * workers}, reports=True).boot()
    fleet = herd.sim.live
    herd.sim.cut_tunnel()
    herd.run(minutes=20)
    herd.sim.restore_tunnel()
    proved = herd.sim.world.served
    herd.run(minutes=30)
    assert herd.sim.live == fleet
    assert herd.sim.world.served > proved
    assert len(herd.sim.calls_to(Call.CREATE)) == workers


def test_a_rental_that_vast_stops_before_it_ever_works_is_not_rented_again(booting):
    booting.sim.vast_stops(FIRST)
    booting.run(minutes=15)
    assert_replaced(booting, "before it ever worked", failed_boots=1)
    assert Instance.objects.filter(machine=1).count() == 1


def test_a_reboot_that_got_no_answer_is_sent_again(working):
    working.sim.crash(FIRST, cured_by_reboot=True)
    working.sim.fail_next(Call.REBOOT, Fail.TIMEOUT)
    working.run(minutes=30)
    assert working.sim.live == [FIRST]


def test_an_instance_that_will_not_stop_is_destroyed(working):
    working.sim.fail_next(Call.STOP, Fail.SERVER_ERROR, times=math.inf)
    working.policy(target_rate=0)
    working.sim.set_demand(0)
    working.run(hours=3, every=15)
    assert "has not stopped" in working.instance(FIRST).end_reason
    assert working.sim.rented == {}


def test_an_impossible_traffic_counter_is_not_believed(working, monkeypatch):
    true_row = working.sim.account.instance_row
    monkeypatch.setattr(working.sim.account, "instance_row", lambda c: true_row(c) | {"inet_down_billed": 1e11})
    assert working.run(minutes=10) == []
    assert working.state.spent_24h < 2
