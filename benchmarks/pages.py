"""How long each page and fragment takes with 100 instances, 2,000 machines, and 20,000 notes and actions."""

import argparse
import gc
import sys
import time

from benchmarks import crowd

LIMIT_MS = 150
PAGES = """
    / /?fragment /dashboard/attention /dashboard/agent /setup/next
    /dashboard/charts?range=day /dashboard/charts?range=week /dashboard/charts?range=month
    /activity/actions /activity/alerts /activity/conversation /activity/notes /activity/knowledge /activity/summary
    /activity/actions/{action} /offers /machines /machines?q=4090 /machines/{machine} /machines/{machine}/notes
    /instances/{instance} /instances/{instance}/log /instances/{instance}/pipeline /setup /metrics
    /admin/ /admin/fleet/machine/ /admin/fleet/machine/{machine}/change/ /admin/fleet/instance/ /admin/fleet/action/
    /admin/fleet/note/ /admin/fleet/record/ /admin/fleet/spend/ /admin/fleet/policyversion/add/
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=40, help="for each page")
    requests = parser.parse_args().requests
    crowd.set_up_django()
    from django.contrib.auth.models import User
    from django.test import Client

    from fleet.models import Action

    herd = crowd.working_fleet(100)
    crowd.add_past(herd.clock.now(), machines=2000, entries=20_000)
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_superuser("operator"))
    launch = Action.objects.order_by("id").first()
    ids = {"action": launch.pk, "machine": launch.machine_id, "instance": launch.vast_id}
    client.get("/offers")  # Its one search is then stored.
    gc.freeze()  # As the web server does. Here the simulator's objects would be walked too.
    calls, slow = len(herd.sim.calls), 0
    print(f"{'':<44}{'median':>8}{'p95':>8}{'p95 CPU':>9}  ms")
    for page in PAGES.split():
        address = page.format(**ids)
        headers = {"HX-Request": "true"} if "fragment" in page else {}
        wall, cpu = zip(*(_timed(client, address, headers) for _ in range(1 + requests)), strict=True)
        wall, cpu = sorted(wall[1:]), sorted(cpu[1:])
        p95 = round(0.95 * requests) - 1
        slow += wall[p95] >= LIMIT_MS
        print(f"{address:<44}{wall[requests // 2]:8.0f}{wall[p95]:8.0f}{cpu[p95]:9.0f}", flush=True)
    print(
        f"{slow} of {len(PAGES.split())} take {LIMIT_MS} ms or more. Calls to Vast.ai: {len(herd.sim.calls) - calls}."
    )
    return bool(slow)


def _timed(client, address, headers):
    wall, cpu = time.perf_counter(), time.process_time()
    status = client.get(address, headers=headers).status_code
    assert status in (200, 204), f"{address} answered {status}"
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


if __name__ == "__main__":
    sys.exit(main())
