"""Each parser gives a usable value, or its documented error, whatever it is fed."""

from curio import dsn
from curio.faults import PHRASES, blame
from tests.support.fuzz import ODD_ADDRESSES, addresses, fuzz, only, words


@fuzz(addresses(), found=ODD_ADDRESSES)
def test_an_address(text):
    with only(ValueError):
        assert dsn.clean_url(text).startswith("postgresql://")
    for name in ("CURIO_DB_HOST", "CURIO_DB_PORT", "CURIO_DB_PASSWORD"):
        with only(ValueError):
            dsn.dsn_from_env({name: text})


@fuzz(words("error: ", "cuzk Prove RPC", "code = Unavailable", *(word for _, phrases in PHRASES for word in phrases)))
def test_a_curio_error(text):
    party, cause = blame(text)
    assert all(part in text for part in cause.split(": "))
    assert party or not text or text.startswith(("non-failing", "preempted"))
