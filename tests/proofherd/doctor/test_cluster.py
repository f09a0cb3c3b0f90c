from datetime import timedelta

import pytest

from sim.cluster_tables import ClusterTables
from sim.curio_db import PostgresCluster
from sim.simulator import ClusterSettings
from sim.wire import Reply
from tests.proofherd.doctor.conftest import finding, says


@pytest.mark.parametrize(
    ("script", "subject", "status", "phrase"),
    [
        ("ALTER TABLE harmony_task_history RENAME err TO error", "Curio", "failed", "CURIO_DB_URL"),
        ("DROP TABLE sectors_snap_pipeline", "Tables", "warning", "Snap proof"),
        ("DELETE FROM harmony_task_history WHERE task_id = (SELECT task_id FROM harmony_task_history "
         "ORDER BY work_end LIMIT 1)", "History", "warning", "keep that much"),
        ("UPDATE harmony_task_history SET err = 'error: new words' WHERE NOT result", "History", "warning", "1 of"),
        ("UPDATE harmony_task_history SET name = 'Snark'; UPDATE harmony_task SET name = 'Snark'; "
         "UPDATE harmony_machine_details SET tasks = 'Snark'", "Tasks", "warning", "It has: Snark"),
        ("UPDATE harmony_machine_details SET version = NULL", "Version", "warning", "Upgrade the cluster"),
        ("DELETE FROM harmony_machine_details", "Version", "warning", "None of your own"),
    ],
)  # fmt: skip
def test_tables_that_are_not_as_assumed_are_named(sound, script, subject, status, phrase):
    for statement in script.split(";"):
        sound.sim.db.execute(statement)
    says(subject, status, phrase)


@pytest.mark.parametrize(
    ("column", "hours", "phrase"),
    [
        ("harmony_machines SET last_contact", 2, "the dead look alive"),
        ("harmony_machines SET last_contact", -2, "No node has been heard"),
        ("harmony_task_history SET work_end", 2, "dated in the future"),
    ],
)
def test_times_in_another_zone_get_a_warning(sound, column, hours, phrase):
    sound.sim.db.execute(f"UPDATE {column} = %s", [sound.clock.now() + timedelta(hours=hours)])
    says("Clocks", "warning", phrase)


def test_on_postgres_it_sees_a_login_that_can_write_a_lost_index_and_a_wrong_clock(
    make_sound, postgres_url, monkeypatch
):
    herd = make_sound(cluster_db=PostgresCluster(postgres_url))
    says("Login", "warning", "SELECT on its tables")
    assert (finding("History").status, finding("Clocks").status) == ("ok", "ok")
    herd.sim.db.execute("DROP INDEX harmony_task_history_work_index, harmony_task_history_recent_task_result_idx")
    says("History", "warning", "Add an index")
    herd.sim.db.execute("ALTER TABLE harmony_machines ALTER last_contact TYPE timestamp")
    monkeypatch.setattr(herd.outside.curio.database, "skew", lambda: timedelta(minutes=-5))
    says("Clocks", "warning", "5 min off", "taken for UTC: harmony_machines.last_contact")


def test_work_that_the_policy_would_not_see_gets_a_warning(make_sound):
    herd = make_sound(cluster=ClusterSettings(market=True))
    says("Market", "ok", "is on")
    herd.policy(scout_hours=0)
    says("Market", "warning", "scout_hours")
    herd.policy(tasks="PoRep")
    says("Market", "warning", "Add PSProve")
    says("Tasks", "warning", "PSProve work")


@pytest.mark.parametrize(
    ("answer", "status", "phrase"),
    [
        (lambda id: Reply("<html>", 404), "warning", "port 4701"),
        (lambda id: Reply({"result": {"nodes": 1}}), "warning", "no list of nodes"),
        (lambda id: Reply({"result": None}), "warning", "does not list node"),
        (lambda id: Reply({"result": [{"ID": id, "Address": "10.9.9.9:1"}]}), "failed", "wrong node"),
    ],
)
def test_a_web_rpc_that_is_absent_or_another_clusters_is_named(sound, monkeypatch, answer, status, phrase):
    [(id,)] = sound.sim.db.rows("SELECT id FROM harmony_machines")
    monkeypatch.setattr(ClusterTables, "rpc", lambda self, request: answer(id))
    says("Web RPC", status, phrase)
