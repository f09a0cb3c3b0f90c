import kombu
import pytest
import redis
from django.core.exceptions import ImproperlyConfigured

from proofherd.config import parsing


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


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("postgres://me:p%40ss@db:5433/herd/", ("me", "p@ss", "db", "5433", "herd")),
        ("postgresql://me:p@s/s#@db/herd", ("me", "p@s/s#", "db", "", "herd")),
        ("postgresql://me:Xy%ab9%zq@db/herd", ("me", "Xy%ab9%zq", "db", "", "herd")),
        ("postgresql://me@a:1,b:2/herd?load_balance=true", ("me", "", "a,b", "1,2", "herd")),
        ("postgresql:///herd?host=/run/postgresql", ("", "", "/run/postgresql", "", "herd")),
    ],
)
def test_a_database_url_works_as_people_type_it(tmp_path, typed, expected):
    database = parsing.database({"DATABASE_URL": typed}, tmp_path)
    assert tuple(database[part] for part in ("USER", "PASSWORD", "HOST", "PORT", "NAME")) == expected


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        ("redis://cache:6380/2/", None),
        ("rediss://cache:6380/2/?ssl_cert_reqs=required", None),
        ("redis://:12/a+b=@cache:6380/2", "12/a+b="),
        ("redis://default:p@s#s?@cache:6380/2", "p@s#s?"),
        ("redis://:Xy%ab9@cache:6380/2", "Xy%ab9"),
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


def test_worker_variables_lose_their_prefix():
    assert parsing.worker_env({"PROOFHERD_WORKER_A": "1", "PROOFHERD_WORKER_": "2", "VAST_API_KEY": "3"}) == {"A": "1"}
