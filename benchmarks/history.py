"""Curio's history, months long, and our own count of its last three days."""

import re
from datetime import timedelta

from sim.clock import ManualClock
from sim.curio_db import DDL

TABLE = "harmony_task_history"
END = ManualClock().now() + timedelta(hours=2, minutes=35)  # A fleet has booted by then.
RECENT_HOURS = 73
FIRST_ID = 10**9  # beyond the simulator's
# Row n is the nth before END, so that every table of one density ends in the same rows.
SERIES = f"""
    SELECT {2 * FIRST_ID} - n AS id, timestamptz '{END}' - n * interval '1 hour' / {{per_hour}} AS ended,
        '10.0.0.' || n % {{workers}} || ':12300' AS address
    FROM generate_series({{oldest}}, {{newest}}, -1) n
"""


def build(connection, schema, rows, per_hour):
    """Make the table in this schema, or rid the one that is there of the last run's rows."""
    table, recent = f"{schema}.{TABLE}", RECENT_HOURS * per_hour
    if connection.execute("SELECT to_regclass(%s)", [table]).fetchone()[0]:
        connection.execute(f"DELETE FROM {table} WHERE id < {FIRST_ID}")
        return

    def fill(oldest, newest):
        connection.execute(
            f"INSERT INTO {table} SELECT id, id, 'PoRep', ended - interval '4 min', ended - interval '2 min', ended, "
            f"true, '', address FROM ({_series(oldest, newest, per_hour)}) s"
        )

    create, *indexes = (sql for sql in re.sub(" -- .*", "", DDL).split(";") if TABLE in sql)
    connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; SET maintenance_work_mem = '1GB'")
    connection.execute(create.replace("TABLE", "UNLOGGED TABLE").format(serial="integer", time="timestamptz"))
    connection.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    fill(rows, recent + 1)
    for sql in (f"ALTER TABLE {table} ADD PRIMARY KEY (id)", *indexes, f"VACUUM {table}"):
        connection.execute(sql)
    # Autovacuum seldom visits so large a table, so its newest rows cannot be counted from an index alone.
    fill(recent, 1)
    connection.execute(f"ANALYZE {table}")


def count_as_ours(cursor, per_hour):
    cursor.execute(
        'INSERT INTO fleet_attempt (id, task_id, task, address, start, "end", at, ok, error, blame, cause, fault) '
        "SELECT id, id, 'PoRep', address, ended - interval '2 min', ended, ended, true, '', '', '', false "
        f"FROM ({_series(RECENT_HOURS * per_hour, 1, per_hour)}) s"
    )
    cursor.execute("ANALYZE")


def _series(oldest, newest, per_hour):
    return SERIES.format(oldest=oldest, newest=newest, per_hour=per_hour, workers=per_hour // 50)
