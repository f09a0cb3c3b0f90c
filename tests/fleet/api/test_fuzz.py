"""Each parser gives a usable value, or its documented error, whatever it is fed."""

import json

from django.db import transaction
from hypothesis import strategies as st

from fleet.readouts import performance
from tests.support.fuzz import CUZK_STATUS, altered, assert_storable, damaged, fuzz

REPORTS = {
    "/register": {"label": "C.1"},
    "/param-done": {"uuid": ""},
    "/bench-done": {"uuid": "", "rate": 50.0},
    "/running": {"uuid": ""},
    "/heartbeat": {"progress": 0.5, "round_trip_ms": 9, "cuzk": CUZK_STATUS, "curio_version": "1.28.1", "problem": "a"},
}


@fuzz(st.data())
def test_a_workers_report(worker, data):
    path = data.draw(st.sampled_from([*REPORTS, "/heartbeat", "/heartbeat"]))
    sound = {key: {"uuid": worker.uuid, "label": worker.label}.get(key, value) for key, value in REPORTS[path].items()}
    body = data.draw(altered(sound).map(json.dumps) | damaged(json.dumps(sound))).encode(errors="surrogatepass")
    with transaction.atomic():
        assert worker.post(path, body).status_code in (200, 400, 403, 404, 413)
        assert worker.push(body, source=body[-20:].decode("latin-1")).status_code in (204, 413)
        assert_storable([worker.row.cuzk, worker.row.problem, worker.row.curio_version, *worker.row.log.values()])
        assert len(performance.instances(worker.herd.state)) == 2  # The next pass can read what was stored.
        transaction.set_rollback(True)
