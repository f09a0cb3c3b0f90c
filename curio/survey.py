"""One-off questions about a cluster's set-up. Each raises CurioError. Those that take `Postgres` read its catalog."""

import tomllib
from collections.abc import Sequence
from datetime import datetime

from curio.database import CurioError, Database, Postgres
from curio.reader import CORE_TABLES


def writable_tables(database: Postgres) -> list[str]:
    """The tables in Curio's schema that this login may change."""
    rows = database.query(
        "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') "
        "AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('harmony_task_history')) "
        "AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE')"
    )
    return [name for (name,) in rows]


def zoneless_columns(database: Postgres) -> list[str]:
    sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND atttypid = 'timestamp'::regtype"
    return [f"{table}.{column}" for table in CORE_TABLES for (column,) in database.query(sql, [table])]


def history_is_indexed(database: Postgres) -> bool:
    """Whether an index serves a range of work_end. One that YugabyteDB hashes serves only equality."""
    rows = database.query(
        "SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = to_regclass('harmony_task_history')"
    )
    leading = [definition.partition("(")[2].replace(")", ",").partition(",")[0].split() for (definition,) in rows]
    return any(words[:1] == ["work_end"] and "HASH" not in words for words in leading)


def has_history_before(database: Database, moment: datetime) -> bool:
    return bool(database.query("SELECT 1 FROM harmony_task_history WHERE work_end < %s LIMIT 1", [moment]))


def task_names(database: Database, since: datetime) -> set[str]:
    """The names of all tasks that are queued or have ended since then, whether or not they are proofs."""
    sql = "SELECT name FROM harmony_task UNION SELECT name FROM harmony_task_history WHERE work_end >= %s"
    return {name for (name,) in database.query(sql, [since])}


def layers(database: Database, titles: Sequence[str]) -> dict[str, dict[str, object]]:
    """By title, each layer's values as `section.key` in lower case. They include secrets."""
    found = {}
    for title in titles:
        for (text,) in database.query("SELECT config FROM harmony_config WHERE title = %s", [title]):
            try:
                sections = tomllib.loads(text or "")
            except tomllib.TOMLDecodeError:
                raise CurioError(f"Curio's layer {title} is not valid TOML: mend it in Curio") from None
            found[title] = {
                f"{section}.{key}".lower(): value
                for section, values in sections.items()
                if isinstance(values, dict)
                for key, value in values.items()
            }
    return found
