"""Seeded Hypothesis for parsers. FUZZ_EXAMPLES=1000 looks harder, and FUZZ_SEED=2 looks elsewhere."""

import json
import os
from contextlib import contextmanager
from functools import cache

from hypothesis import HealthCheck, Phase, example, given, seed, settings
from hypothesis import strategies as st

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", 20)), int(os.environ.get("FUZZ_SEED", 1))
# What chance would seldom try. A variable with bytes that are not UTF-8 reaches Python with a \udcxx.
ODD_TEXT = (
    *" \t\r\n\0\\\"'%[]{},:@/=$#-._²٣İ😀\ud800\udcff",
    "",
    "%00",
    "%ff",
    "nan",
    "inf",
    "1e999",
    "9" * 400,
    "9" * 5000,
)
ODD_NUMBERS = (0, -1, 2**31, 2**53, 2**63, 10**400, 1e308, -1e308, 5e-324, float("nan"), float("inf"))
ODD_ADDRESSES = ("\udcff", "postgresql://me:\udcff@a/db")
URLS = ("postgres://me:p%40ss@a:1,[::1]:2/db?load_balance=true&search_path=x&sslmode=require", "redis://:pw@a:1/0")
CUZK_STATUS = {
    "memory": {"total_bytes": 2, "used_bytes": 1},
    "pipelines": [{"job_id": "a", "started_secs_ago": 1, "partitions": [{"state": "gpu"}]}],
    "gpu_workers": [{"gpu_ordinal": 0, "state": "idle"}],
    "counters": {"total_completed": 3, "queue_depth": 0},
}


def words(*known):
    """Text made of a language's own words, and odd ones."""
    return st.lists(
        st.sampled_from(known or ODD_TEXT) | st.sampled_from(ODD_TEXT) | st.text(max_size=3), max_size=8
    ).map("".join)


@st.composite
def damaged(draw, *sound):
    """One of these texts, with a few pieces replaced."""
    text = draw(st.sampled_from(sound))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(ODD_TEXT) | st.text(max_size=2)) + text[at + draw(st.integers(0, 4)) :]
    return text


def addresses():
    return damaged(*URLS) | words("postgresql://", "a", ":1", "?host=", "/db")


@cache
def values():
    """Whatever Python's JSON reader can give."""
    plain = st.sampled_from((None, True, False, *ODD_NUMBERS, *ODD_TEXT)) | st.integers() | st.floats() | words()
    inner = plain | st.sampled_from(([], {}, [[None]], {"a": {"\0": []}}))
    return plain | st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(ODD_TEXT), inner, max_size=3)


def altered(sound):
    """This JSON value, with some parts of it replaced or left out."""
    if isinstance(sound, list) and sound:
        return st.lists(altered(sound[0]), min_size=1, max_size=2) | values()
    if not isinstance(sound, dict) or not sound:
        return values()
    change = st.one_of(st.tuples(st.just(key), altered(part)) for key, part in sound.items())
    dropped = st.sets(st.sampled_from(sorted(sound)), max_size=1)
    return st.builds(
        lambda changes, gone: {key: value for key, value in (sound | dict(changes)).items() if key not in gone},
        st.lists(change, max_size=3),
        dropped,
    )


def fuzz(strategy, found=()):
    """For a test whose last argument is drawn. `found` keeps the inputs that once broke the parser."""

    def decorate(test):
        name = test.__code__.co_varnames[test.__code__.co_argcount - 1]
        test = given(**{name: strategy})(test)
        for value in found:
            test = example(**{name: value})(test)
        quick = settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[Phase.explicit, Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        return seed(SEED)(quick(test))

    return decorate


@contextmanager
def only(kind):
    """Exactly this type may come out: UnicodeError is a ValueError too, but explains nothing."""
    try:
        yield
    except kind as error:
        if type(error) is not kind:
            raise
        str(error).encode()


def assert_storable(value):
    """No NUL, half of a surrogate pair, infinity or NaN."""
    text = json.dumps(value, default=str, allow_nan=False, ensure_ascii=False)
    assert b"\\u0000" not in text.encode().replace(b"\\\\", b"")
