import os
import re
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from django.core.management import get_commands

from tests.support.command import clean_env, proofherd


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def refusal(done):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    (line,) = done.stderr.splitlines()
    return line


def test_help_lists_every_command_without_loading_django_or_making_a_home(home):
    done = proofherd("--help", home=home, PYTHONPROFILEIMPORTTIME="1")
    ours = {name for name, app in get_commands().items() if app in ("proofherd", "fleet", "agent", "sim")}
    assert set(re.findall(r"^  (\w+) ", done.stdout, re.MULTILINE)) == ours | {"migrate", "createsuperuser"}
    assert "proofherd.cli" in done.stderr
    assert "django" not in done.stderr
    assert not home.exists()


def test_migrate_creates_a_private_home_with_a_wal_database(home):
    assert "proofherd migrate" in refusal(proofherd("createsuperuser", home=home))
    done = proofherd("migrate", home=home)
    assert done.returncode == 0, done.stderr
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "proofherd.sqlite3").stat().st_mode) == 0o600
    with closing(sqlite3.connect(home / "proofherd.sqlite3")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert database.execute("SELECT count(*) FROM auth_user").fetchone() == (0,)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"DATABASE_URL": "mysql://me:planted@127.0.0.1:1/db"}, "Write it as postgresql://LOGIN@host:5432"),
        ({"DATABASE_URL": "postgres://me:p@planted@127.0.0.1:1/db"}, "Connection refused"),
        ({"CURIO_DB_URL": "planted"}, "CURIO_DB_URL must look like"),
        ({"PROOFHERD_SECRET_KEY": "planted"}, "at least 50 characters"),
        ({"PROOFHERD_ENV_FILE": "missing.env"}, "missing.env: No such file"),
    ],
)
def test_a_bad_setting_gets_one_line_with_no_secret(home, variables, cause):
    line = refusal(proofherd("migrate", home=home, **variables))
    assert cause in line
    assert "planted" not in line


def test_a_secret_key_that_is_given_takes_the_place_of_the_homes(home):
    key = 4 * "0123456789abcdef"
    script = "import proofherd.settings as s; print(s.SECRET_KEY, s.SECRET_KEY in s.SECRETS)"
    env = clean_env(home, PROOFHERD_SECRET_KEY=f'"{key}"\n')
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == f"{key} True\n"


def test_a_home_that_cannot_be_written_gets_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert "PROOFHERD_HOME" in refusal(proofherd("migrate", home=tmp_path / "file" / "home"))


def test_a_damaged_database_gets_one_line_and_is_left_alone(home):
    home.mkdir()
    (home / "proofherd.sqlite3").write_text("not a database" * 100)
    assert "not a database" in refusal(proofherd("migrate", home=home))
    assert (home / "proofherd.sqlite3").read_text() == "not a database" * 100


def test_an_unknown_command_gets_one_line(home):
    assert "no command 'srve'" in refusal(proofherd("srve", home=home))


@pytest.mark.parametrize("command", ["demo", "eval", "bench"])
def test_simulated_commands_touch_neither_the_home_nor_its_settings(home, command):
    home.mkdir()
    (home / ".env").write_text("this would be refused")
    done = proofherd(command, "--help", home=home, DATABASE_URL="so would this")
    assert "usage:" in done.stdout, done.stderr
    assert os.listdir(home) == [".env"]


def test_the_tests_own_settings_ignore_the_developers(home):
    env = clean_env(home, DATABASE_URL="refused", VAST_API_KEY="real", OPENAI_API_KEY="real", CELERY_BROKER_URL="real")
    script = "import os, tests.settings as s; print(s.VAST_URL, 'real' in os.environ.values())"
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "http://127.0.0.1:1 False\n"
    assert not home.exists()
