import csv
import re
from datetime import UTC, datetime, timedelta

import pytest

from fleet.models import Instance, Machine, Spend, change_policy
from sim.clock import ManualClock
from tests.support.pages import login

NOW = datetime(2026, 3, 30, 10, 15, tzinfo=UTC)  # Berlin's clocks went forward yesterday.
HOUR = timedelta(hours=1)
FORMULA = '=HYPERLINK("x"),<b>'


@pytest.fixture
def viewer(db, settings):
    settings.CLOCK = ManualClock(NOW)
    change_policy({"time_zone": "Europe/Berlin"}, "ada")
    return login("viewer")


def rental(vast_id, machine_id, **fields):
    Machine.objects.get_or_create(id=machine_id)
    times = {"created_at": NOW, "phase_since": NOW}
    return Instance.objects.create(vast_id=vast_id, machine_id=machine_id, phase="gone", **times, **fields)


def spend(instance, first, hours, **dollars):
    Spend.objects.bulk_create(Spend(instance=instance, hour=first + n * HOUR, **dollars) for n in range(hours))


def sheet(response):
    assert response["Content-Type"].startswith("text/csv")
    return list(csv.DictReader(response.getvalue().decode().splitlines(keepends=True)))


def follow_csv(client, page, text="Download CSV"):
    """The rows behind a page's link."""
    address = re.search(rf'href="([^"]+)">{text}<', page.text)[1].replace("&amp;", "&")
    return sheet(client.get(address if address.startswith("/") else page.wsgi_request.path + address))
