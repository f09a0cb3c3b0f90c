import logging
import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import kombu
import psycopg
import pytest
import redis
from django.core.exceptions import ImproperlyConfigured
from django.db.utils import ConnectionHandler

from curio.database import Postgres
from proofherd import environment, home, logs, parsing


@pytest.fixture
def environ(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"PROOFHERD_HOME": str(tmp_path)})
    return os.environ


@pytest.mark.parametrize(
    "typed",
    [
        "http://a:1",
        "http://a:1/",
        '"http://a:1/"',
        " 'http://a:1'\r\n",
        "HTTP://a:1",
        "“http://a:1”",
        "http://a:1\u200b",
    ],
)
def test_an_address_works_as_people_type_it(environ, typed):
    environ["VAST_URL"] = typed
    assert parsing.url(environment.load(), "VAST_URL") == "http://a:1"


@pytest.mark.parametrize(
    "typed", ["a:1", "ftp://a", "http://", "http://a:port", "http://[", "http://a b", "http://a,b"]
)
def test_a_bad_address_is_refused_by_name(typed):
    with pytest.raises(ImproperlyConfigured, match="VAST_URL"):
        parsing.url({"VAST_URL": typed}, "VAST_URL")


@pytest.mark.parametrize("typed", ["two words", "line\nbreak", "“curly”"])
def test_a_key_that_no_header_could_carry_is_refused(typed):
    with pytest.raises(ImproperlyConfigured, match="VAST_API_KEY"):
        parsing.key({"VAST_API_KEY": typed}, "VAST_API_KEY")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_env_file_saved_on_windows_is_read_and_real_variables_win(environ, tmp_path, encoding):
    text = 'A=café\r\n\r\n# note\r\nexport B = "x${A}#y" # note\r\nC=file\r\n'
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    environ["C"] = "real"
    env = environment.load()
    assert (env["A"], env["B"], env["C"]) == ("café", "x${A}#y", "real")


def test_a_named_env_file_may_set_the_home(environ, tmp_path):
    (tmp_path / "other").write_text(f"PROOFHERD_HOME={tmp_path}/there/")
    environ.clear()
    environ["PROOFHERD_ENV_FILE"] = str(tmp_path / "other")
    environment.load()
    assert environment.home() == tmp_path / "there"


@pytest.mark.parametrize("line", ['B="unclosed', "just-a-pasted-key", "B: value"])
def test_a_broken_env_line_is_named_by_its_number_only(environ, tmp_path, line):
    (tmp_path / ".env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(ImproperlyConfigured, match="Line 3 of") as refused:
        environment.load()
    assert line not in str(refused.value)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("postgres://me:p%40ss@db:5433/herd/", ("me", "p@ss", "db", "5433", "herd")),
        ("postgresql://me:p@s/s#@db/herd", ("me", "p@s/s#", "db", "", "herd")),
        ("postgresql://me@a:1,b:2/herd?load_balance=true", ("me", "", "a,b", "1,2", "herd")),
        ("postgresql:///herd?host=/run/postgresql", ("", "", "/run/postgresql", "", "herd")),
    ],
)
def test_a_database_url_works_as_people_type_it(tmp_path, typed, expected):
    database = parsing.database({"DATABASE_URL": typed}, tmp_path)
    assert tuple(database[part] for part in ("USER", "PASSWORD", "HOST", "PORT", "NAME")) == expected


def test_both_databases_are_reached_through_a_dead_first_host(environ, tmp_path, postgres_url):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = postgres_url.replace("@", f"@127.0.0.1:{dead.getsockname()[1]}, ").replace("postgresql", "postgres")
        typed = f'"{address}/?load_balance=true"'
        (tmp_path / ".env").write_bytes(f"DATABASE_URL={typed}\r\nCURIO_DB_URL={typed}\r\n".encode("utf-16"))
        env, name = environment.load(), postgres_url.rpartition("/")[2]
        djangos = ConnectionHandler({"default": parsing.database(env, tmp_path)})["default"]
        with psycopg.connect(**djangos.get_connection_params()) as ours:
            assert ours.execute("SELECT current_database()").fetchall() == [(name,)]
        with closing(Postgres(parsing.curio_dsn(env))) as curios:
            assert curios.query("SELECT current_database()") == [(name,)]


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        ("redis://cache:6380/2/", None),
        ("rediss://cache:6380/2/?ssl_cert_reqs=required", None),
        ("redis://:12/a+b=@cache:6380/2", "12/a+b="),
        ("redis://default:p@s#s?@cache:6380/2", "p@s#s?"),
        ("REDIS://:p%2Fss@cache:6380/2", "p/ss"),
    ],
)
def test_a_redis_url_works_as_people_type_it_in_both_libraries(typed, password):
    address = parsing.redis_url({"REDIS_URL": typed})
    plain, celerys = redis.connection.parse_url(address), kombu.Connection(address)
    assert (plain["host"], plain["port"], plain["db"], plain.get("password")) == ("cache", 6380, 2, password)
    assert (celerys.hostname, celerys.port, celerys.virtual_host, celerys.password) == ("cache", 6380, "2", password)


@pytest.mark.parametrize("typed", ["redis://cache/herd", "redis://a,b/0", "redis://cache/0?socket_timeout=9"])
def test_a_redis_url_that_celery_cannot_use_is_refused_by_name(typed):
    with pytest.raises(ImproperlyConfigured, match="REDIS_URL"):
        parsing.redis_url({"REDIS_URL": typed})


def test_a_providers_own_key_is_cleaned_where_litellm_looks(environ):
    environ["OPENAI_API_KEY"] = '"key"\r'
    environment.load()
    assert environ["OPENAI_API_KEY"] == "key"


def test_worker_variables_lose_their_prefix():
    assert parsing.worker_env({"PROOFHERD_WORKER_A": "1", "PROOFHERD_WORKER_": "2", "VAST_API_KEY": "3"}) == {"A": "1"}


def test_processes_that_start_together_agree_on_one_private_secret_key(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(home.prepare, [tmp_path / "home"] * 16))) == 1
    (only,) = (tmp_path / "home").iterdir()
    assert stat.S_IMODE(only.stat().st_mode) == 0o600


@pytest.mark.parametrize(("content", "mode"), [(".env", 0o700), ("holiday.jpg", 0o755)])
def test_an_existing_folder_is_made_private_only_if_it_has_no_other_use(tmp_path, content, mode):
    (tmp_path / content).touch()
    tmp_path.chmod(0o755)
    home.prepare(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == mode


def test_logs_hide_secrets_in_arguments_and_tracebacks():
    env = {"VAST_API_KEY": "planted-1", "CURIO_DB_URL": "postgres://me:planted%402@db/x", "PROOFHERD_MODEL": "visible"}
    error = ValueError("planted@2 Bearer planted-3 /x?api_key=planted-4 redis://:planted-5@db")
    record = logging.makeLogRecord({"msg": "visible %s", "args": ("planted-1",), "exc_info": (ValueError, error, None)})
    assert logs.ScrubbingFormatter(logs.secrets_in(env)).format(record) == (
        "visible [hidden]\nValueError: [hidden] Bearer [hidden] /x?api_key=[hidden] redis://:[hidden]@db"
    )
