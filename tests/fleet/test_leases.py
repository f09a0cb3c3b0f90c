from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.models import F

from fleet.leases import is_due, lease
from fleet.models import Lease
from tests.support.databases import using


def wait(seconds):
    """Leases go by the database's clock, so it is they that move."""
    Lease.objects.update(expires_at=F("expires_at") - timedelta(seconds=seconds))


@pytest.mark.parametrize("apart", [0, 30, 150, 240, 299])
def test_two_beats_give_a_turn_every_five_minutes_however_far_apart_they_tick(db, apart):
    turns = 0
    for _ in range(10):
        for gap in (apart, 300 - apart):
            turns += is_due("cycle", 300)
            wait(gap)
    assert turns == (11 if apart > 225 else 10)  # The later beat takes over, once.


def test_one_beat_loses_no_turn_to_a_late_tick_or_a_clock_set_back(db):
    for gap in (70, 50, 60, -3600, 60):
        assert is_due("monitor", 60)
        wait(gap)


def test_a_lease_that_could_not_be_given_up_is_free_to_its_process_once_the_database_is_back(db, postgres_url):
    with using(postgres_url):
        call_command("migrate", "fleet", verbosity=0)
        with pytest.raises(OperationalError), lease("monitor"):
            connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")
        connection.close()  # As Celery does between tasks.
        assert Lease.objects.get().holder
        with lease("monitor") as held, lease("monitor") as second:
            assert (bool(held), second) == (True, None)


def test_a_turn_that_a_restore_has_freed_is_due_at_once(db):
    assert (is_due("cycle", 300), is_due("cycle", 300)) == (True, False)
    Lease.objects.update(holder="")
    assert is_due("cycle", 300)
