"""Each parser gives a usable value, or its documented error, whatever it is fed."""

from django.core.exceptions import ImproperlyConfigured
from hypothesis import strategies as st

from proofherd.config import environment, parsing
from tests.support.fuzz import ODD_ADDRESSES, addresses, damaged, fuzz, only


@fuzz(addresses(), found=ODD_ADDRESSES)
def test_our_own_databases_address(text):
    for parse in (lambda env: parsing.database(env, environment.home()), parsing.redis_url):
        with only(ImproperlyConfigured):
            parse({"DATABASE_URL": text, "REDIS_URL": text})


@fuzz(
    st.tuples(
        damaged("A=1\r\n# note\nexport B = \"x\\n#y\" # note\nC='z'\n"), st.sampled_from(["utf-8", "utf-16", "utf-32"])
    ),
    found=[("'A=B'=1", "utf-8")],
)
def test_an_env_file(tmp_path, case):
    (tmp_path / ".env").write_bytes(case[0].encode(case[1], "surrogatepass"))
    with only(ImproperlyConfigured):
        for name, value in environment.read_file(tmp_path / ".env").items():
            assert name  # What os.environ demands:
            assert "=" not in name
            assert b"\0" not in (name + value).encode()
