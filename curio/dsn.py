"""Turns the operator's settings for Curio's database into a URL that libpq accepts.

No message here quotes a URL or a part of one: a mistyped URL can hold its password anywhere.
"""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

# Curio's two names for each setting, and its default.
SETTINGS = {
    "host": ("CURIO_DB_HOST", "CURIO_HARMONYDB_HOSTS", "127.0.0.1"),
    "port": ("CURIO_DB_PORT", "CURIO_HARMONYDB_PORT", "5433"),
    "name": ("CURIO_DB_NAME", "CURIO_HARMONYDB_NAME", "yugabyte"),
    "user": ("CURIO_DB_USER", "CURIO_HARMONYDB_USERNAME", "yugabyte"),
    "password": ("CURIO_DB_PASSWORD", "CURIO_HARMONYDB_PASSWORD", "yugabyte"),
}
# Yugabyte's driver and the pgx that it extends understand these; libpq rejects them.
DRIVER_ONLY = re.compile(
    r"load[_-]balance|topology[_-]keys|yb[_-].*|fallback_to_topology_keys_only|failed_host_reconnect_delay_secs"
    r"|pool_.*|(statement|description)_cache_.*|default_query_exec_mode"
)
HOST = re.compile(r"(?P<host>[\w.%-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]+))?")
# The pattern takes the shortest login that leaves a valid remainder, so a password may hold an unescaped @ or /.
URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<login>.*?)@)??(?P<hosts>[^@/?]*)"
    r"(?:/(?P<name>[^@/?]*)/?)?(?:\?(?P<query>[\w-]+=.*|))?",
    re.IGNORECASE,
)
EXAMPLE = "postgresql://LOGIN@host:5433/yugabyte, where LOGIN is user:password"
MAX_PORT = 65535
MAX_URL_LENGTH = 4096


def dsn_from_env(env: Mapping[str, str]) -> str | None:
    """The URL from CURIO_DB_URL, else from Curio's own variables; None when none is set."""
    if url := env.get("CURIO_DB_URL", "").strip():
        return clean_url(url)
    given = {key: next((env[n] for n in names[:2] if env.get(n, "").strip()), "") for key, names in SETTINGS.items()}
    if not any(given.values()):
        return None
    value = {key: given[key].strip() or names[2] for key, names in SETTINGS.items()}
    hosts = _hosts(value["host"], "CURIO_DB_HOST", _port(value["port"], "CURIO_DB_PORT"))
    return _url(value["user"], given["password"] or value["password"], hosts, value["name"], {})


def clean_url(url: str) -> str:
    """The same address in libpq's dialect, or ValueError."""
    parts = URL.fullmatch(url.strip().strip("'\"")) if len(url) <= MAX_URL_LENGTH else None
    if parts is None:
        raise ValueError(f"CURIO_DB_URL must look like {EXAMPLE}")
    pairs = (pair.partition("=") for pair in (parts["query"] or "").split("&") if pair)
    params = {
        key: unquote(value if key.endswith("password") else value.rstrip("/"))
        for key, _, value in pairs
        if not DRIVER_ONLY.fullmatch(key.lower())
    }
    if schema := params.pop("search_path", "").replace(" ", ""):
        params["options"] = f"{params.get('options', '')} -csearch_path={schema}".strip()
    hosts = "" if params.get("host") and not parts["hosts"] else _hosts(parts["hosts"], "CURIO_DB_URL")
    user, _, password = (parts["login"] or "").partition(":")
    if "\N{REPLACEMENT CHARACTER}" not in unquote(password):  # A % that cannot be an escape is part of the password.
        password = unquote(password)
    cleaned = _url(unquote(user), password, hosts, unquote(parts["name"] or ""), params)
    try:
        conninfo_to_dict(cleaned)
    except psycopg.Error:
        raise ValueError("CURIO_DB_URL has a parameter after its ? that PostgreSQL does not know: remove it") from None
    return cleaned


def _hosts(text: str, setting: str, shared_port: str = "") -> str:
    """A host with no port takes the shared one, or else the last host's, as Curio's nodes have one port."""
    matches = [HOST.fullmatch(entry.strip()) for entry in text.split(",") if entry.strip()]
    found = [match for match in matches if match]
    if not found or len(found) < len(matches):
        raise ValueError(f"{setting} must name a host or host:port, or several with commas between them")
    ports = [match["port"] or shared_port or found[-1]["port"] for match in found]
    return ",".join(
        f"{match['host']}:{_port(port, setting)}" if port else match["host"]
        for match, port in zip(found, ports, strict=True)
    )


def _port(text: str, setting: str) -> str:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) <= MAX_PORT:
        raise ValueError(f"The port in {setting} must be a number from 1 to {MAX_PORT}")
    return text


def _url(user: str, password: str, hosts: str, name: str, params: Mapping[str, str]) -> str:
    if any("\ud800" <= letter <= "\udfff" for letter in "".join([user, password, name, *params, *params.values()])):
        raise ValueError("A database setting has bytes that are not UTF-8: type it again")
    login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    query = f"?{urlencode(params, quote_via=quote)}" if params else ""
    return f"postgresql://{login}{'@' if login else ''}{hosts}/{quote(name, safe='')}{query}"
