"""Lets PostgreSQL store any JSON in a SQL_ASCII database, which is what `initdb` makes under the C locale.

Such a database takes any letter as it is, but refuses the \\u escape that Python writes for it.
"""

import json
from typing import Any

from psycopg.types.json import Jsonb, JsonbDumper


class Unescaped(JsonbDumper):
    def dump(self, obj: Jsonb) -> bytes:
        return json.dumps(obj.obj, ensure_ascii=False).encode(errors="replace")


def encoding_of(connection: Any) -> str:
    return str(connection.connection.info.parameter_status("server_encoding"))


def adapt(connection: Any, **signal: Any) -> None:
    """Receives `connection_created`."""
    if encoding_of(connection) == "SQL_ASCII":
        connection.connection.adapters.register_dumper(Jsonb, Unescaped)
