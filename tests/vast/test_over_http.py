"""The client against the simulator's HTTP server, which enforces Vast.ai's pacing."""

from contextlib import closing

import pytest

from sim.clock import ManualClock
from sim.curio_db import SqliteCluster
from sim.simulator import Simulator
from tests.vast.fakes import create
from vast import Client, GpuTaken, OfferGone, Query, TopUp, Unclear, VastError


@pytest.fixture
def sim(tmp_path):
    with closing(SqliteCluster(tmp_path / "curio.db")) as db:
        yield Simulator(db, ManualClock())


@pytest.fixture
def client(sim):
    with sim.serve() as url, closing(Client(sim.api_key, url, clock=sim.clock)) as client:
        yield client


@pytest.fixture
def offer(client):
    return client.search(Query.parse("dph<=0.9 gpu_ram>12.5 cpu_ram>=240 cuda_vers>=13.0"), disk_gb=250)[0]


def test_an_instance_is_rented_billed_and_destroyed_without_passing_any_pace(sim, client, offer):
    for lookup in (f"id={offer.id}", f"machine_id in [{offer.machine_id}]"):
        assert [found.id for found in client.search(Query.parse(lookup), disk_gb=250, limit=4)] == [offer.id]
    before = client.credit()
    rented = create(client, offer.id)
    with pytest.raises(OfferGone):
        create(client, offer.id)
    sim.advance(hours=3)
    instance = client.show(rented)
    assert (instance.status, instance.label, instance.dph) == ("running", "herd-1", pytest.approx(offer.dph))
    assert client.logs(rented).strip()
    client.reboot(rented)
    client.destroy(rented)
    client.destroy(rented)
    assert (client.show(rented), client.instances()) == (None, [])
    [charge] = client.charges(sim.start, sim.clock.now())
    assert [charge.amount, before - client.credit()] == pytest.approx([sim.bill] * 2, abs=0.01)
    assert 429 not in [call.status for call in sim.calls]


@pytest.mark.parametrize("how", ["done_then_timeout", "done_then_server_error", "done_then_success_false"])
def test_a_create_whose_reply_is_lost_rents_once_and_is_found_by_label(sim, client, offer, how):
    sim.fail_next("create", how)
    with pytest.raises(Unclear):
        create(client, offer.id)
    assert [instance.label for instance in client.instances()] == ["herd-1"]
    assert len(sim.calls_to("create")) == 1


def test_a_fleet_of_several_pages_is_listed_whole_or_not_at_all(sim, client):
    ids = [sim.add_foreign_instance() for _ in range(55)]
    assert [instance.id for instance in client.instances()] == ids
    sim.fail_next("list", "page_2", times=3)
    with pytest.raises(VastError, match="server error"):
        client.instances()


def test_a_stopped_instance_can_lose_its_gpu(sim, client, offer):
    rented = create(client, offer.id)
    client.stop(rented)
    sim.advance(minutes=5)
    sim.take_machine(offer.machine_id)
    with pytest.raises(GpuTaken):
        client.start(rented)


def test_a_top_up_in_the_last_second_of_the_range_is_read_back(sim, client):
    sim.clock.sleep(60.5)
    sim.top_up(40)
    now = sim.clock.now()
    assert client.top_ups(now, now) == [TopUp(now, 40)]
