"""Checks the two logins to Curio's database, by asking its catalog as each of them."""

from contextlib import closing

from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

import curio
from curio import storage, survey
from curio.database import SCHEMA
from curio.reader import CORE_TABLES
from fleet.clients import connect
from fleet.nodes.curio_node import node_env
from fleet.rules.words import counted
from proofherd.config.parsing import NODE_PREFIX
from proofherd.doctor.findings import Result, Status, named, unless
from proofherd.doctor.scripts import PLACEHOLDER, WRITES, given

READ = (
    *CORE_TABLES,
    *("harmony_machine_details", "harmony_config", "sectors_sdr_pipeline", "sectors_snap_pipeline"),
    *("proofshare_meta", "proofshare_queue", "storage_path", storage.TABLE),
    *("proofshare_provider_payments", "proofshare_provider_payments_settlement"),
)
SIMULATED = Status.SKIPPED, "The simulated cluster has no logins."
NODE_DB = f"{NODE_PREFIX}CURIO_DB_"
UNCHANGED = "Its password is the placeholder from the printed SQL. Change it with ALTER ROLE."


def reader() -> Result:
    database = connect().curio.database
    if not isinstance(database, curio.Postgres):
        return SIMULATED
    doubts = []
    sql = "SELECT name FROM unnest(%s::text[]) name WHERE NOT has_table_privilege(to_regclass(name), 'SELECT')"
    if unread := [name for (name,) in database.query(sql, [list(READ)])]:
        doubts.append(f"It may not read {named(unread)}. Apply the printed grants.")
    if writable := survey.writable_tables(database):
        doubts.append(
            f"It could change {counted(len(writable), 'table')}, though Proofherd never does. "
            "Put a user in CURIO_DB_URL that has only USAGE on the schema and SELECT on its tables. "
            "The printed SQL makes one, if you give it a new name."
        )
    if conninfo_to_dict(settings.CURIO_DSN or "").get("password") == PLACEHOLDER:
        doubts.append(UNCHANGED)
    return unless(doubts, "It can read each table that Proofherd needs, and change none.")


def node() -> Result:
    # Curio itself does not read CURIO_DB_URL.
    env = {name: value for name, value in node_env().items() if name != "CURIO_DB_URL"}
    if not (given(env, "user") and given(env, "password")):
        return Status.WARNING, (
            f"The nodes would try Curio's default login. Apply the printed grants, and set {NODE_DB}USER and "
            f"{NODE_DB}PASSWORD."
        )
    if not given(env, "host"):
        return Status.WARNING, f"CURIO_DB_URL gives no host that the nodes can use. Set {NODE_DB}HOST."
    try:
        with closing(curio.Postgres(f"{curio.dsn_from_env(env)}?sslmode=disable")) as database:  # as Curio connects
            lacks = _lacks(database)
    except ValueError as error:
        return Status.FAILED, f"{str(error).replace('CURIO_DB_', NODE_DB)}."
    except curio.CurioError as error:
        return Status.FAILED, f"{str(error).replace('CURIO_DB_URL or CURIO_DB_', NODE_DB)}."
    if lacks:
        return Status.FAILED, f"It lacks {'; '.join(lacks)}. Apply the printed grants."
    doubts = [UNCHANGED] * (given(env, "password") == PLACEHOLDER)
    return unless(doubts, "It logs in from this host, and has the grants that Curio needs.")


def _lacks(database: curio.Postgres) -> list[str]:
    found = database.query(
        "SELECT oid, has_database_privilege(current_database(), 'CREATE'), has_schema_privilege(oid, 'USAGE'), "
        "has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = %s",
        [SCHEMA],
    )
    if not found:
        raise curio.CurioError(f"That database has no schema {SCHEMA}: check {NODE_DB}NAME")
    [(schema, *held)] = found
    rights = ("CREATE on the database", "USAGE on the schema", "CREATE on the schema")
    lacks = [right for right, has in zip(rights, held, strict=True) if not has]
    # Given a list of rights, has_table_privilege accepts any one of them, so each is asked for alone.
    writes = " AND ".join(f"has_table_privilege(oid, '{right}')" for right in WRITES)
    rows = database.query(
        "SELECT relname, relkind = 'S' FROM pg_class WHERE relnamespace = %s AND NOT CASE WHEN relkind = 'S' THEN "
        f"has_sequence_privilege(oid, 'USAGE') WHEN relkind IN ('r', 'p') THEN {writes} ELSE TRUE END",
        [schema],
    )
    if tables := [name for name, is_sequence in rows if not is_sequence]:
        lacks.append(f"the right to read and write {named(tables)}")
    if sequences := [name for name, is_sequence in rows if is_sequence]:
        lacks.append(f"USAGE on {named(sequences)}")
    return lacks
