"""Two tables of the ledger's sums, which triggers keep. fleet/money/ledger_sums.py reads them."""

from collections.abc import Iterator
from typing import Any

from django.db import migrations, models

PARTS = ("boot", "proving", "idle", "disk", "bandwidth")
COLUMNS = (*PARTS, "proofs", "entries")
# Each table's keys. Their times are seconds since 1970.
TABLES = {"fleet_spend_by_hour": ("hour",), "fleet_spend_by_day": ("instance_id", "day")}


def terms(row: str, sqlite: bool) -> dict[str, str]:
    """What one row of the ledger adds, as SQL for each key and column."""
    hour = f"CAST(strftime('%s', {row}.hour) AS bigint)" if sqlite else f"floor(extract(epoch FROM {row}.hour))::bigint"
    proving = f"{'min' if sqlite else 'least'}({row}.busy, {row}.work)"
    return {
        **{name: f"{row}.{name}" for name in ("instance_id", "boot", "disk", "bandwidth", "proofs")},
        **{"hour": hour, "day": f"{hour} / 86400 * 86400", "entries": "1"},
        **{"proving": proving, "idle": f"({row}.work - {proving})"},
    }


def add(sqlite: bool) -> str:
    new = terms("NEW", sqlite)
    sums = ", ".join(f"{name} = {{table}}.{name} + excluded.{name}" for name in COLUMNS)
    return " ".join(
        f"INSERT INTO {table} VALUES ({', '.join(new[name] for name in (*keys, *COLUMNS))}) "
        f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {sums.format(table=table)};"
        for table, keys in TABLES.items()
    )


def subtract(sqlite: bool) -> str:
    old = terms("OLD", sqlite)
    rests = ", ".join(f"{name} = {name} - {old[name]}" for name in COLUMNS)
    return " ".join(
        f"UPDATE {table} SET {rests} WHERE {row}; DELETE FROM {table} WHERE {row} AND entries = 0;"
        for table, keys in TABLES.items()
        for row in [" AND ".join(f"{key} = {old[key]}" for key in keys)]
    )


def statements(sqlite: bool) -> Iterator[str]:
    spend = terms("fleet_spend", sqlite)
    for table, keys in TABLES.items():
        whole = {name: "double precision" if name in PARTS else "bigint" for name in (*keys, *COLUMNS)}
        columns = ", ".join(f"{name} {kind} NOT NULL" for name, kind in whole.items())
        yield f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({', '.join(keys)})){' WITHOUT ROWID' * sqlite}"
        groups, sums = ", ".join(spend[key] for key in keys), ", ".join(f"sum({spend[name]})" for name in COLUMNS)
        yield f"INSERT INTO {table} SELECT {groups}, {sums} FROM fleet_spend GROUP BY {groups}"
    if sqlite:
        steps = {"insert": add(sqlite), "update": add(sqlite) + subtract(sqlite), "delete": subtract(sqlite)}
        for event, body in steps.items():
            yield f"CREATE TRIGGER fleet_spend_{event} AFTER {event} ON fleet_spend BEGIN {body} END"
        return
    yield f"""CREATE FUNCTION fleet_spend_sums() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF TG_OP IN ('INSERT', 'UPDATE') THEN {add(sqlite)} END IF;
        IF TG_OP IN ('UPDATE', 'DELETE') THEN {subtract(sqlite)} END IF;
        IF TG_OP = 'TRUNCATE' THEN TRUNCATE {", ".join(TABLES)}; END IF;
        RETURN NULL;
    END $$"""
    run = "EXECUTE FUNCTION fleet_spend_sums()"
    yield f"CREATE TRIGGER fleet_spend_change AFTER INSERT OR UPDATE OR DELETE ON fleet_spend FOR EACH ROW {run}"
    yield f"CREATE TRIGGER fleet_spend_truncate AFTER TRUNCATE ON fleet_spend {run}"


def create(apps: Any, editor: Any) -> None:
    sqlite = editor.connection.vendor == "sqlite"
    if not sqlite:  # A row that is booked after the first sums, and before the triggers, would be missed.
        editor.execute("LOCK TABLE fleet_spend IN SHARE ROW EXCLUSIVE MODE")
    for statement in statements(sqlite):
        editor.execute(statement, None)


def drop(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "sqlite":
        for event in ("insert", "update", "delete"):
            editor.execute(f"DROP TRIGGER fleet_spend_{event}")
    else:
        editor.execute("DROP FUNCTION fleet_spend_sums CASCADE")
    for table in TABLES:
        editor.execute(f"DROP TABLE {table}")


class Migration(migrations.Migration):
    dependencies = [("fleet", "0008_selling")]

    operations = [
        migrations.RunPython(create, drop),
        migrations.AddIndex("action", models.Index(fields=["vast_id"], name="actions_by_instance_id")),
    ]
