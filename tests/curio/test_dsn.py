import pytest
from psycopg.conninfo import conninfo_to_dict

from curio import dsn_from_env


def settings(**env):
    return conninfo_to_dict(dsn_from_env(env))


@pytest.mark.parametrize("env", [{}, {"CURIO_DB_URL": " ", "CURIO_DB_HOST": ""}, {"CURIO_DB_LOAD_BALANCE": "false"}])
def test_no_setting_gives_no_address(env):
    assert dsn_from_env(env) is None


def test_curios_own_variables_work_under_either_name():
    found = settings(CURIO_HARMONYDB_HOSTS="a, b:9,[::1]", CURIO_DB_PASSWORD="p@/%41 ", CURIO_HARMONYDB_USERNAME="me")
    assert found == {
        "host": "a,b,::1",
        "port": "5433,9,5433",
        "user": "me",
        "password": "p@/%41 ",
        "dbname": "yugabyte",
    }


def test_the_url_wins_and_loses_its_driver_only_parameters():
    url = " postgres://u@a,b:5433/db?load_balance=true&topology_keys=c.r.z&sslmode=disable&search_path=s\n"
    assert settings(CURIO_DB_URL=url, CURIO_DB_HOST="other") == {
        "user": "u",
        "host": "a,b",
        "port": "5433,5433",
        "dbname": "db",
        "sslmode": "disable",
        "options": "-csearch_path=s",
    }


@pytest.mark.parametrize(
    ("url", "password"),
    [
        *((f"postgresql://u:{typed}@h/db", typed) for typed in ("a@b", "a/b", "a?b#c", "100%", "a:b", "1/x")),
        ("postgresql://u:a%40b@h/db", "a@b"),
        ("postgresql://h/db?password=a@b", "a@b"),
        ("postgresql://h/db?password=a/", "a/"),
        ("postgresql://u:a/@h/db/", "a/"),
    ],
)
def test_a_password_works_escaped_or_not(url, password):
    found = settings(CURIO_DB_URL=url)
    assert (found["host"], found["password"]) == ("h", password)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CURIO_DB_URL", "mysql://u:hunter2@h/db", "must look like"),
        ("CURIO_DB_URL", "postgres://u:hunter2@/db", "must name a host"),
        ("CURIO_DB_URL", "postgres://u:hunter2/db", "must name a host"),
        ("CURIO_DB_URL", "postgres://u:hunter2@h:99999/db", "from 1 to 65535"),
        ("CURIO_DB_URL", "postgres://h/db?hunter2=1", "does not know"),
        ("CURIO_DB_PORT", "five", "from 1 to 65535"),
        ("CURIO_DB_HOST", "http://h", "must name a host"),
    ],
)
def test_a_bad_value_is_named_but_not_quoted(name, value, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}") as caught:
        dsn_from_env({name: value})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "typed",
    ["db/?sslmode=disable", "db?sslmode=disable/", "db?Load_Balance=any&sslmode=disable&", "db?sslmode=disable\r\n"],
)
def test_a_stray_slash_or_line_end_changes_nothing(typed):
    assert settings(CURIO_DB_URL=f"postgres://h/{typed}") == {"host": "h", "dbname": "db", "sslmode": "disable"}
