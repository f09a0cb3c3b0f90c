"""Turns variables into settings. Errors name the variable and never repeat its value, which may hold a secret."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from django.core.checks.security.base import SECRET_KEY_MIN_LENGTH, SECRET_KEY_MIN_UNIQUE_CHARACTERS
from django.core.exceptions import ImproperlyConfigured

SQLITE_BUSY_SECONDS = 60
CONNECT_SECONDS = 5
WORKER_PREFIX, NODE_PREFIX = "PROOFHERD_WORKER_", "PROOFHERD_NODE_"
REDIS_PASSWORD = re.compile(r"^(\w+://[^:/@]*:)(.*)(?=@)")


def url(env: Mapping[str, str], name: str, schemes: tuple[str, ...] = ("https", "http")) -> str:
    value = env.get(name, "").rstrip("/")
    if not value:
        return ""
    try:
        parts = urlsplit(value)
        valid = parts.scheme in schemes and parts.hostname and parts.port != 0 and not re.search(r"\s", value)
        valid = valid and "," not in str(parts.hostname)
    except ValueError:
        valid = False
    if not valid:
        raise ImproperlyConfigured(f"{name} is not a valid address. Write it as {schemes[0]}://host[:port].")
    return parts.geturl()


def redis_url(env: Mapping[str, str]) -> str:
    # Generated passwords often hold a / or a #, which would end the host.
    if not env.get("REDIS_URL", "").isprintable():
        raise ImproperlyConfigured("REDIS_URL holds a line break, or bytes that are not UTF-8. Type it again.")
    typed = REDIS_PASSWORD.sub(_escape_password, env.get("REDIS_URL", ""))
    parts = urlsplit(url({"REDIS_URL": typed}, "REDIS_URL", ("redis", "rediss")))
    if not re.fullmatch(r"/?[0-9]*/?", parts.path):
        raise ImproperlyConfigured("REDIS_URL must end in a database number, as in redis://host:6379/0.")
    # Celery would crash on any other option.
    if not all(option.startswith("ssl_") for option in parts.query.split("&") if option):
        raise ImproperlyConfigured("REDIS_URL may have only ssl_ options after its ?. Remove the others.")
    return parts._replace(path=parts.path.rstrip("/")).geturl()


def _escape_password(login: re.Match[str]) -> str:
    plain = unquote(login[2])  # A % that cannot be an escape is part of the password.
    return login[1] + quote(login[2] if "\N{REPLACEMENT CHARACTER}" in plain else plain, safe="")


def key(env: Mapping[str, str], name: str) -> str:
    value = env.get(name, "")
    if not re.fullmatch(r"[!-~]*", value):
        raise ImproperlyConfigured(f"{name} holds a space, a line break or a non-ASCII character. Paste it again.")
    return value


def line(env: Mapping[str, str], name: str) -> str:
    value = env.get(name, "")
    if not value.isprintable():
        raise ImproperlyConfigured(f"{name} holds a line break, a tab or bytes that are not UTF-8. Paste it again.")
    return value


def secret_key(env: Mapping[str, str]) -> str:
    value = key(env, "PROOFHERD_SECRET_KEY")
    if value and (len(value) < SECRET_KEY_MIN_LENGTH or len(set(value)) < SECRET_KEY_MIN_UNIQUE_CHARACTERS):
        raise ImproperlyConfigured(
            f"PROOFHERD_SECRET_KEY must be random, and at least {SECRET_KEY_MIN_LENGTH} characters long. "
            "Make one with `openssl rand -hex 32`."
        )
    return value


def whole(env: Mapping[str, str], name: str, unit: str, least: int, most: int) -> int | None:
    value = re.sub(r"[,_ ]", "", env.get(name, ""))
    if not value:
        return None
    if not re.fullmatch(r"[0-9]{1,12}", value) or not least <= int(value) <= most:
        raise ImproperlyConfigured(f"{name} must be a whole number of {unit}, from {least:,} to {most:,}.")
    return int(value)


def database(env: Mapping[str, str], home: Path) -> dict[str, Any]:
    if address := env.get("DATABASE_URL"):
        return _postgres(address)
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": home / "proofherd.sqlite3",
        "OPTIONS": {
            "timeout": SQLITE_BUSY_SECONDS,
            "transaction_mode": "IMMEDIATE",
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }


def _postgres(address: str) -> dict[str, Any]:
    from psycopg.conninfo import conninfo_to_dict

    from curio.dsn import clean_url

    try:
        options = conninfo_to_dict(clean_url(address))
    except ValueError:
        options = {}
    if not options.get("dbname"):
        raise ImproperlyConfigured(
            "DATABASE_URL is not a valid address. Write it as postgresql://LOGIN@host:5432/name, "
            "where LOGIN is user:password, "
            "with only PostgreSQL's own parameters after a ?, or unset it to use SQLite."
        )
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": options.pop("dbname"),
        **{name.upper(): options.pop(name, "") for name in ("user", "password", "host", "port")},
        "OPTIONS": {"connect_timeout": CONNECT_SECONDS, **options},
    }


def curio_dsn(env: Mapping[str, str]) -> str | None:
    if not any(name.startswith("CURIO_") for name in env):
        return None  # This spares commands that need no Curio the import of psycopg.
    from curio import dsn_from_env

    try:
        return dsn_from_env(env)
    except ValueError as error:
        raise ImproperlyConfigured(str(error)) from None


def worker_env(env: Mapping[str, str], prefix: str = WORKER_PREFIX) -> dict[str, str]:
    return {
        name.removeprefix(prefix): value for name, value in env.items() if name.startswith(prefix) and name != prefix
    }
