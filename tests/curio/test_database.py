import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from curio import PROOF_TASKS, CurioError, Postgres, Reader
from tests.support.postgres import PASSWORD


@pytest.fixture
def database(postgres_url):
    with closing(Postgres(postgres_url, sleep=lambda _: None)) as database:
        yield database


@pytest.fixture
def dead_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def fail_at_first(cluster, times, code, message):
    """Makes `flaky()` fail that many times. Returns a stand-in for sleep, which counts the tries."""
    cluster.execute("CREATE SEQUENCE calls")
    cluster.execute(
        f"CREATE FUNCTION flaky() RETURNS int LANGUAGE plpgsql AS $$ BEGIN IF (SELECT last_value FROM calls) <= {times}"
        f" THEN RAISE '{message}' USING ERRCODE = '{code}'; END IF; RETURN 7; END $$"
    )
    return lambda _: cluster.execute("SELECT setval('calls', last_value + 1) FROM calls")


@pytest.mark.parametrize(
    ("code", "message"), [("40001", "Restart read required"), ("40P01", "deadlock"), ("XX000", "Timed out: RPC")]
)
def test_a_passing_fault_is_retried(on_postgres, postgres_url, code, message):
    with closing(Postgres(postgres_url, sleep=fail_at_first(on_postgres, 3, code, message))) as database:
        assert database.query("SELECT flaky()") == [(7,)]


@pytest.mark.parametrize(("code", "calls"), [("40001", 4), ("XX000", 1), ("57014", 1)])
def test_retries_are_bounded_and_only_for_passing_faults(on_postgres, postgres_url, code, calls):
    with pytest.raises(CurioError, match="broken"):
        Postgres(postgres_url, sleep=fail_at_first(on_postgres, 99, code, "broken")).query("SELECT flaky()")
    assert on_postgres.rows("SELECT last_value FROM calls") == [(calls,)]


def test_a_slow_statement_is_cancelled(postgres_url):
    with pytest.raises(CurioError, match=r"statement timeout.*check its load"):
        Postgres(postgres_url, statement_timeout=0.05).query("SELECT pg_sleep(20)")


def test_it_outlives_a_restart_and_is_still_read_only(postgres, database):
    assert database.query("SELECT 1") == [(1,)]
    postgres.restart()
    assert database.query("SHOW transaction_read_only") == [("on",)]


def test_threads_share_one_connection(database):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: database.query("SELECT %s::int, pg_backend_pid()", [n])[0], range(40)))
    assert answers == [(n, answers[0][1]) for n in range(40)]


@pytest.mark.parametrize(
    ("query", "schema"), [("", "curio"), ("?search_path=itest", "itest"), ("?options=-c%20search_path%3Dx", "x")]
)
def test_the_schema_is_curio_unless_the_url_says_otherwise(postgres_url, query, schema):
    with closing(Postgres(postgres_url + query)) as database:
        assert database.query("SHOW search_path") == [(schema,)]


def test_the_next_host_is_tried_when_the_first_is_down(postgres_url, dead_port):
    with closing(Postgres(postgres_url.replace("@", f"@127.0.0.1:{dead_port},") + "?load_balance=true")) as database:
        assert database.skew() == timedelta(0)


def test_an_unreachable_database_gives_one_line_without_the_password(dead_port):
    database = Postgres(f"postgresql://u:hunter@2/x@127.0.0.1:{dead_port}/db", sleep=lambda _: None)
    with pytest.raises(CurioError, match=r"^[^\n]*refused[^\n]*check that it is running[^\n]*$") as caught:
        database.query("SELECT 1")
    assert "hunter" not in str(caught.value)


def test_a_wrong_password_is_named_and_not_retried(postgres_url):
    waits = []
    with pytest.raises(CurioError, match=r"authentication failed.*check the user, password") as caught:
        Postgres(postgres_url.replace(PASSWORD, "hunter2"), sleep=waits.append).query("SELECT 1")
    assert "hunter2" not in str(caught.value)
    assert waits == []


@pytest.mark.parametrize("revoked", ["SCHEMA curio", "harmony_task", "proofshare_queue", "sectors_sdr_pipeline"])
def test_a_missing_grant_is_an_error_not_an_idle_cluster(on_postgres, postgres_url, revoked):
    role = f"reader_{postgres_url.rpartition('/')[2]}"
    on_postgres.create_tables()
    on_postgres.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA curio TO {role};"
        f"GRANT SELECT ON ALL TABLES IN SCHEMA curio TO {role}; REVOKE ALL ON {revoked} FROM {role}"
    )
    database = Postgres(postgres_url.replace("//postgres:", f"//{role}:"))
    with closing(database), pytest.raises(CurioError, match="USAGE"):
        Reader(database).read(datetime.now(UTC), tasks=PROOF_TASKS, lookback=timedelta(hours=1))
