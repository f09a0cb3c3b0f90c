"""How long each page and fragment takes with 100 instances, 2,000 machines, and 20,000 notes and actions."""

import argparse
import gc
import sys
import time
from contextlib import nullcontext

from benchmarks import crowd, year

LIMIT_MS = 150
PAGES = """
    / /?fragment /dashboard/attention /dashboard/agent /setup/next
    /dashboard/charts?range=day /dashboard/charts?range=week /dashboard/charts?range=month
    /activity/actions /activity/alerts /activity/conversation /activity/notes /activity/knowledge /activity/summary
    /activity/actions/{action} /offers /machines /machines?q=4090 /machines/{machine} /machines/{machine}/notes
    /instances/{instance} /instances/{instance}/log /instances/{instance}/pipeline /setup /metrics
    /costs /costs?since=&by=day /schedule /machines?order=cost_per_proof
    /admin/ /admin/fleet/machine/ /admin/fleet/machine/{machine}/change/ /admin/fleet/instance/ /admin/fleet/action/
    /admin/fleet/note/ /admin/fleet/record/ /admin/fleet/spend/ /admin/fleet/policyversion/add/
"""
PAST_LIMIT_MS = 300
PAST = """
    /costs /costs?since=&by=day /costs?since=&by=machine /costs?since=&by=instance
    /admin/fleet/spend/ /admin/fleet/spend/?since=&by=day /admin/fleet/spend/?since=&by=machine
    /admin/fleet/spend/?since=&by=instance /admin/fleet/spend/?by=hour /admin/fleet/spend/?machine_id={machine}
    /admin/fleet/spend/?q={instance} /admin/fleet/spend/export.csv?since=yesterday&until=yesterday
    /api/ledger?by=machine&since=yesterday&until=yesterday&tz=Europe/Berlin
    /api/ledger?by=day /api/ledger?by=day&tz=Asia/Kolkata /api/ledger?by=machine /api/ledger?by=instance
    /api/ledger.csv?by=day /api/ledger.csv?by=machine /api/ledger.csv?by=instance
    /api/earnings?by=day /api/earnings?by=machine /api/earnings?by=instance /api/earnings.csv?by=machine
    /machines?order=cost_per_proof /admin/fleet/machine/?o=4 /api/machines?order=cost_per_proof
    /api/machines.csv?order=cost_per_proof
    /activity/actions?instance_id={instance} /activity/actions?machine_id={machine}
    /activity/actions?since=yesterday+18:00&until=today+08:00 /activity/actions?since={day}&until={day}
    /admin/fleet/action/ /admin/fleet/action/?instance_id={instance} /admin/fleet/action/?since={day}&until={day}
    /api/agent/actions /api/agent/actions?instance_id={instance} /api/agent/actions?machine_id={machine}
    /api/agent/actions?since={day} /api/agent/actions?since={day}&until={day}
    /api/agent/actions.csv?since={day}&until={day}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=40, help="for each page")
    parser.add_argument("--year", action="store_true", help="ask about the past, with a year of 100 instances behind")
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite; CPU then leaves out its server's")
    options = parser.parse_args()
    with crowd.postgres() if options.postgres else nullcontext() as server:
        crowd.set_up_django(server and server.new_database())
        return _measure(options.requests, options.year)


def _measure(requests, with_year):
    from django.contrib.auth.models import User
    from django.test import Client

    from fleet.models import Action

    herd = crowd.working_fleet(100)
    crowd.add_past(herd.clock.now(), machines=2000, entries=20_000)
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_superuser("operator"))
    launch = Action.objects.order_by("id").first()
    ids = {"action": launch.pk, "machine": launch.machine_id, "instance": launch.vast_id}
    if with_year:
        rental = year.add_year(herd.clock.now(), instances=100, machines=2000)
        ids = {"machine": rental.machine_id, "instance": rental.vast_id, "day": rental.created_at.date()}
    pages, limit = (PAST.split(), PAST_LIMIT_MS) if with_year else (PAGES.split(), LIMIT_MS)
    client.get("/offers")  # Its one search is then stored.
    gc.freeze()  # As the web server does. Here the simulator's objects would be walked too.
    calls, slow, width = len(herd.sim.calls), 0, max(len(page.format(**ids)) for page in pages)
    print(f"{'':<{width}}{'median':>8}{'p95':>8}{'p95 CPU':>9}  ms")
    for page in pages:
        address = page.format(**ids)
        headers = {"HX-Request": "true"} if "fragment" in page else {}
        wall, cpu = zip(*(_timed(client, address, headers) for _ in range(1 + requests)), strict=True)
        wall, cpu = sorted(wall[1:]), sorted(cpu[1:])
        p95 = round(0.95 * requests) - 1
        slow += wall[p95] >= limit
        print(f"{address:<{width}}{wall[requests // 2]:8.0f}{wall[p95]:8.0f}{cpu[p95]:9.0f}", flush=True)
    print(f"{slow} of {len(pages)} take {limit} ms or more. Calls to Vast.ai: {len(herd.sim.calls) - calls}.")
    return bool(slow)


def _timed(client, address, headers):
    wall, cpu = time.perf_counter(), time.process_time()
    response = client.get(address, headers=headers)
    response.getvalue()  # A streamed reply is made only as it is read.
    assert response.status_code in (200, 204), f"{address} answered {response.status_code}"
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


if __name__ == "__main__":
    sys.exit(main())
