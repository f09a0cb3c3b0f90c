import time
from datetime import UTC, datetime, timedelta
from statistics import mean, variance

import pytest

from sim.clock import ManualClock, ScaledClock
from sim.market import Machine, WorldSettings, demand_curve, draw_machines
from sim.world import Refused, World


def run(world, hours):
    return [world.step() for _ in range(round(hours * 12))]


def test_the_market_has_the_stated_kinds_prices_and_boots():
    machines = draw_machines(0, WorldSettings(market_size=4000))
    assert mean(not m.boots for m in machines) == pytest.approx(0.10, abs=0.02)
    assert mean(m.delivers < 1 for m in machines) == pytest.approx(0.15, abs=0.02)
    assert mean(m.crash_gap_hours == 8 for m in machines) == pytest.approx(0.10, abs=0.02)
    assert mean(m.benchmark for m in machines if m.gpu == "RTX 4090") == pytest.approx(55 * 1.032, rel=0.03)
    assert max(m.price for m in machines) == 0.90
    assert all(1 <= m.boot_hours <= 2 for m in machines)


def test_about_three_fifths_of_the_market_is_free_at_the_start_and_after_a_month():
    world = World(0, WorldSettings(market_size=600))
    assert len(world.offers()) == pytest.approx(360, abs=40)
    run(world, 30 * 24)
    assert len(world.offers()) == pytest.approx(360, abs=40)


def test_demand_has_the_three_shapes():
    assert [demand_curve("daily", 0)(hour) for hour in (0, 6, 18)] == pytest.approx([280, 470, 90])
    batches = demand_curve("batches", 0)
    assert [batches(hour) for hour in (0, 11.9, 12, 13.9)] == [450, 450, 0, 0]
    assert mean(batches(hour) for hour in range(20_000)) == pytest.approx(300, rel=0.03)
    with pytest.raises(ValueError, match="steady, daily, batches"):
        demand_curve("weekly", 0)


def test_a_policy_changes_neither_demand_nor_other_renters_nor_another_workers_output():
    def observe(others):
        world = World(3, WorldSettings(demand=2000))
        first, *rest = [m for m in world.offers() if m.boots]
        for machine in rest[:others]:
            world.create(machine.id)
        watched = world.create(first.id)
        run(world, 48)
        return world.arrived, world.taken_until_without_us, watched.proofs

    assert observe(0) == observe(8)
    assert observe(0)[2] > 0


def test_a_busy_workers_count_has_poisson_noise():
    world = World(0, machines=[Machine(1, benchmark=60, boot_hours=0)])
    world.create(1)
    counts = [outputs[0][1] for outputs in run(world, 500)]
    assert (mean(counts), variance(counts)) == pytest.approx((5, 5), rel=0.06)


@pytest.mark.parametrize("demand", [15, 100, 1000])
def test_proofs_over_busy_time_gives_the_true_rate_at_any_load(demand):
    world = World(0, WorldSettings(demand=demand), [Machine(1, benchmark=30), Machine(2, benchmark=90)])
    rentals = [world.create(1), world.create(2)]
    run(world, 4000 if demand < 100 else 1000)  # few proofs need longer to even out
    assert [r.proofs / r.busy_minutes * 60 for r in rentals] == pytest.approx([30, 90], rel=0.04)
    assert world.arrived == world.served + world.lost + world.waiting
    assert world.served == sum(r.proofs for r in rentals)


def test_work_goes_oldest_first_and_is_lost_after_four_hours():
    world = World(0, WorldSettings(demand=0, noise=False), [Machine(1, benchmark=12, boot_hours=0)])
    world.add_work(100)
    world.add_work(1, age_minutes=120)
    world.create(1)
    world.step()
    assert world.mean_wait_hours == 2
    run(world, 4 - 2 / 12)
    assert world.lost == 0
    world.step()
    assert (world.served, world.lost, world.waiting) == (48, 53, 0)


def test_a_rental_bills_from_create_to_destroy_and_its_disk_alone_while_stopped():
    world = World(0, machines=[Machine(1, price=0.50)])
    rental = world.create(1)
    with pytest.raises(Refused):
        world.stop(rental)
    run(world, 2)
    world.stop(rental)
    run(world, 10)
    assert world.start(rental)
    run(world, 10 / 60)
    assert not world.is_live(rental)
    world.step()
    assert world.is_live(rental)
    world.destroy(rental)
    run(world, 5)
    assert world.spent() == pytest.approx(0.50 + 2.25 * 0.50 + 10 * 0.06)


def test_others_take_a_stopped_instances_machine_but_never_a_running_ones():
    world = World(0, WorldSettings(free_share=1), [Machine(1, contested=True)])
    rental = world.create(1)
    run(world, 200)
    assert world.taken_until[1] == 0 < world.taken_until_without_us[1]
    world.stop(rental)
    while world.is_free(1):
        world.step()
    assert not world.start(rental)


def test_only_a_new_rental_cures_a_crash():
    world = World(0, machines=[Machine(1, crash_gap_hours=8)])
    rental = world.create(1)
    run(world, 100)
    world.reboot(rental)
    run(world, 1)
    assert not world.is_live(rental)
    world.destroy(rental)
    again = world.create(1)
    run(world, 1)
    assert world.is_live(again)


def test_only_a_worker_that_will_boot_reports_progress():
    world = World(0, machines=[Machine(1), Machine(2, boots=False)])
    rentals = [world.create(1), world.create(2)]
    run(world, 0.5)
    assert [world.boot_progress(r) for r in rentals] == [0.5, None]


def test_sleeping_moves_a_manual_clock_and_real_time_moves_a_scaled_one(monkeypatch):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    manual = ManualClock(start)
    manual.sleep(600)
    monkeypatch.setattr(time, "time", lambda: 1010.0)
    assert manual.now() == ScaledClock(start, 1000.0, 60).now() == start + timedelta(minutes=10)
