from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.db import connection

from fleet import clock
from fleet.models import Instance, locked
from fleet.operator import logs
from fleet.sync import worker_reports
from proofherd.db import backup
from tests.support.databases import using


def test_on_postgresql_heartbeats_and_logs_do_not_wait_for_the_fleets_lock_and_are_not_overwritten(db, postgres_url):
    def report(instance):
        with using(postgres_url):
            connection.cursor().execute("SET lock_timeout = 1")
            worker_reports.heartbeat(
                instance.pk, worker_reports.Heartbeat(problem="Hot.", round_trip_ms=7), clock.now()
            )
            logs.append(instance, "curio", "A line.", clock.now())

    with using(postgres_url), ThreadPoolExecutor() as pool:
        backup.restore(Path(__file__).parents[2] / "releases" / "0.1.0.jsonl.gz")
        with locked():
            instance = Instance.objects.get(machine=1)
            instance.record.save()
            pool.submit(report, instance).result()
            instance.pinned = True
            instance.save()
        instance.refresh_from_db()
        assert (instance.pinned, instance.problem, instance.round_trips[-1]) == (True, "Hot.", 7)
        assert instance.log.get().text == "A line."
