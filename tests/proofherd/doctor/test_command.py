import re
from contextlib import closing
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

import curio
from fleet.models import Action, Instance
from proofherd import doctor
from sim.curio_db import PostgresCluster
from sim.simulator import Call
from tests.proofherd.serve.test_serve import REQUIRED
from tests.support.command import proofherd


def line_on(subject, done):
    (line,) = (line for line in done.stdout.splitlines() if line[13:].startswith(subject))
    return line


def test_on_a_bare_machine_it_lists_all_that_is_missing_and_exits_2(tmp_path):
    done = proofherd("doctor", home=tmp_path / "home")
    assert done.returncode == 2
    assert "VAST_API_KEY" in line_on("Settings", done)
    assert "proofherd migrate" in line_on("Database", done)
    assert line_on("Vast.ai", done).startswith("skipped")
    assert len(done.stderr.splitlines()) == 1


def test_it_says_how_to_mend_each_failure_and_exits_1(tmp_path):
    home = tmp_path / "home"
    assert proofherd("migrate", home=home).returncode == 0
    wrong = {"REDIS_URL": "redis://:planted-redis@127.0.0.1:1", "PROOFHERD_MODEL": "no-such-model"}
    done = proofherd("doctor", home=home, **REQUIRED, **wrong)
    assert done.returncode == 1, done.stderr
    mends = {
        "Broker": "REDIS_URL",
        "Vast.ai": "VAST_URL",
        "Curio": "CURIO_DB_URL",
        "Policy": "proofherd policy image=",
        "Model": "provider/name",
    }
    for subject, mend in mends.items():
        assert line_on(subject, done).startswith("failed")
        assert mend in line_on(subject, done)
    assert "planted" not in done.stdout + done.stderr


@pytest.fixture
def on_postgres(make_sound, postgres_url):
    """Proofherd logs in with the grants that the manual gives."""
    herd, role = make_sound(cluster_db=PostgresCluster(postgres_url)), f"reader_{postgres_url.rpartition('/')[2]}"
    manual = (Path(__file__).parents[3] / "docs/going-live.md").read_text()
    grants = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]
    herd.sim.db.execute(grants.replace("proofherd", role).replace("PASSWORD_HERE", "planted-reader"))
    with closing(curio.Postgres(f"postgresql://{role}:planted-reader@{postgres_url.rpartition('@')[2]}")) as database:
        herd.outside.curio.database = database
        yield herd


def test_a_sound_install_passes_every_check_by_reading_alone(on_postgres):
    sim, out = on_postgres.sim, StringIO()
    tables = [name for (name,) in sim.db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'curio'")]
    kept = [table for table in tables if table != "harmony_machines"]  # whose heartbeats go on

    def stored():
        flags = sim.db.rows("SELECT id, unschedulable, restart_request FROM harmony_machines")
        return flags, [sorted(sim.db.rows(f"SELECT * FROM {table}"), key=str) for table in kept]

    before = stored()
    call_command("doctor", stdout=out)
    lines = out.getvalue().splitlines()
    assert len(lines) == len(doctor.checks())
    assert [line[13:23].strip() for line in lines if not line.startswith("ok")] == ["Public URL", "Reports"], lines
    reads = {Call.LIST, Call.SHOW, Call.ACCOUNT, Call.CHARGES, Call.INVOICES, Call.SEARCH}
    assert {(call.call, call.status) for call in sim.calls} == {(call, 200) for call in reads}
    assert sum(call.body["limit"] for call in sim.calls_to(Call.SEARCH)) == 66
    assert (stored(), Action.objects.count(), Instance.objects.count()) == (before, 0, 0)
    assert not re.search(f"planted|{sim.api_key}|storage-secret", out.getvalue())


def test_with_only_what_the_fleet_needs_it_warns_and_exits_0(make_herd):
    herd, out = make_herd(demand=0, web=False), StringIO()
    for call in (Call.SHOW, Call.CHARGES, Call.INVOICES):
        herd.sim.fail_next(call, "not_json", 99)
    for table in ("harmony_config", "proofshare_meta", "sectors_sdr_pipeline", "sectors_snap_pipeline"):
        herd.sim.db.execute(f"DROP TABLE {table}")
    call_command("doctor", stdout=out)
    assert "warning      Layers" in out.getvalue()
    herd.policy(image="")
    with pytest.raises(CommandError, match=r"Failed: Policy\.$"):
        call_command("doctor", stdout=out)
