"""Work that no worker takes, and real work that must not be mistaken for it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from curio.types import Flow, Market, Queued, Reading, Worker
from fleet.models import Alert, UntriedTask
from fleet.rules.policy import Policy
from fleet.sync import untaken

START = datetime(2026, 3, 1, tzinfo=UTC)
IDLE = Worker(1, "ours:1", START, tasks=("PoRep",), owned={"bg:PShareRequest": 1})
BUSY = Worker(2, "ours:2", START, tasks=("PoRep",), owned={"PoRep": 1}, proof_ids=(9,))


class Watch:
    def __init__(self):
        self.now = START

    def waiting_after(self, hours, workers, tasks=(1,), mark="", every=0.5, **flow):
        queue = tuple(Queued(f"PoRep task {id}", "PoRep", START, mark) for id in tasks)
        flow = Flow(waiting={"PoRep": len(queue)}, running=sum(len(w.proof_ids) for w in workers), **flow)
        for _ in range(round(hours / every)):
            last, self.now = self.now, self.now + timedelta(hours=every)
            live = tuple(replace(worker, last_contact=self.now) for worker in workers)
            reading = Reading(self.now, flow, live, Market(), queue)
            reading = untaken.write_off(reading, Policy(), {"ours:1", "ours:2"}, last)
        return sum(reading.flow.waiting.values())


@pytest.fixture
def watch(db):
    return Watch()


@pytest.mark.parametrize("workers", [[IDLE], [IDLE, BUSY], [replace(IDLE, tasks=("PSProve",))]])
def test_it_is_written_off_after_hold_hours_until_it_is_tried(watch, workers):
    assert [watch.waiting_after(hours, workers) for hours in (3, 0.5)] == [1, 0]
    assert watch.waiting_after(1, []) == 0
    assert "PoRep task 1." in Alert.objects.open().get(key="untaken").text
    assert (watch.waiting_after(0.5, workers, mark="failed once"), Alert.objects.open().count()) == (1, 0)


@pytest.mark.parametrize(
    ("workers", "flow"),
    [
        ([], {}),
        ([BUSY], {}),
        ([IDLE, BUSY], {}),
        ([IDLE], {"done_15m": 15}),
        ([IDLE], {"arrivals": (10,) * 12}),
        ([replace(IDLE, cordoned=True)], {}),
        ([replace(IDLE, address="theirs:1", tasks=("WdPost",))], {}),
        ([replace(IDLE, address="theirs:1", tasks=None)], {}),
    ],
)
def test_real_work_is_never_written_off(watch, workers, flow):
    assert watch.waiting_after(8, workers, range(20), **flow) == 20
    assert not UntriedTask.objects.exists()


def test_time_with_no_worker_or_no_reading_does_not_count(watch):
    assert [watch.waiting_after(*spell) for spell in ((2, [IDLE]), (9, []), (1, [IDLE]))] == [1, 1, 1]
    assert watch.waiting_after(9, [IDLE], every=9) == 1


def test_once_workers_start_on_a_batch_the_rest_counts_again(watch):
    assert watch.waiting_after(4, [IDLE], range(600)) == 0
    assert watch.waiting_after(0.5, [BUSY], range(1, 600)) == 599


@pytest.mark.parametrize("sector", [False, True])
def test_the_fleet_is_released_and_nothing_is_rented_again(make_herd, sector):
    herd = make_herd(demand=0, policy={"min_instances": 1, "hold_hours": 1}).boot()
    if sector:
        herd.sim.db.execute("INSERT INTO sectors_snap_pipeline (sp_id, sector_number, after_encode) VALUES (9, 7, 1)")
    else:
        task = herd.sim.cluster.add_untaken()
    herd.policy(min_instances=0)
    herd.run(minutes=45, every=15)
    assert (herd.state.demand.state, herd.state.demand.waiting) == ("stalled", 1)
    herd.run(hours=1, every=15)
    assert ("sector 7 of f09" if sector else f"task {task.id}") in herd.alerts["untaken"].text
    assert not [action for action in herd.run(hours=4, every=30) if action.kind in ("launch", "start")]
    assert (herd.state.demand.state, herd.state.demand.waiting) == ("idle", 0)
    assert {instance.phase for instance in herd.state.instances} <= {"stopped"}
    herd.sim.db.execute("DELETE FROM sectors_snap_pipeline") if sector else herd.sim.cluster.others.remove(task)
    herd.run(minutes=5)
    assert "untaken" not in herd.alerts
