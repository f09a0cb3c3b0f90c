from datetime import timedelta

import pytest

from fleet.models import Action, Instance, Outcome
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.sales import Sales
from fleet.sync.scout_costs import with_scouts


@pytest.mark.parametrize(("layout", "gb"), [("colocated", 160), ("dedicated", 98.7)])
def test_a_scout_costs_its_layouts_download_and_its_rent_until_it_is_stopped(herd, layout, gb):
    start, hour = herd.clock.now(), timedelta(hours=1)
    scout = Instance.objects.create(created_at=start, phase_since=start, layout=layout, dph=0.5, download_per_gb=0.01)
    for kind, cause, at in ((Kind.LAUNCH, Cause.SCOUT, start), (Kind.STOP, Cause.IDLE, start + 2 * hour)):
        Action.objects.create(
            instance=scout, kind=kind, cause=cause, outcome=Outcome.DONE, created_at=at, updated_at=at
        )
    sales = with_scouts(Sales(under_cost_since=start), start + 5 * hour)
    assert (sales.scouts, sales.scouts_usd) == (1, pytest.approx(2 * 0.5 + gb * 0.01))
