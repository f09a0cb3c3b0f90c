import os
import socket
from contextlib import closing

import psycopg
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db.utils import ConnectionHandler

from curio.database import Postgres
from proofherd.config import environment, parsing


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_env_file_saved_on_windows_is_read_and_real_variables_win(environ, tmp_path, encoding):
    text = 'A=café\r\n\r\n# note\r\nexport B = "x${A}#y" # note\r\nC=file\r\n'
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    environ["C"] = "real"
    env = environment.load()
    assert (env["A"], env["B"], env["C"]) == ("café", "x${A}#y", "real")


def test_a_command_keeps_the_quotes_around_its_words(environ):
    environ["A"] = command = '"/opt/my tunnel" --to "gateway"'
    environ["B"] = f"'{command}'"
    assert [environment.load()[name] for name in "AB"] == [command, command]


@pytest.mark.parametrize("home", ["{}/there/", "there"])
def test_a_named_env_file_may_set_the_home(environ, tmp_path, home):
    (tmp_path / "other").write_text(f"PROOFHERD_HOME={home.format(tmp_path)}")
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


def test_a_providers_own_key_is_cleaned_where_litellm_looks(environ):
    environ["OPENAI_API_KEY"] = '"key"\r'
    environment.load()
    assert environ["OPENAI_API_KEY"] == "key"
