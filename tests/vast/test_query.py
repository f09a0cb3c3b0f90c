import json
import random

import pytest

from tests.vast.fakes import offer_row
from vast import Offer, Query, QueryError, parse_offer
from vast.query import MAX_LENGTH


@pytest.mark.parametrize(
    ("text", "filters"),
    [
        ("  ", {}),
        ("gpu_name in [RTX_4090, 'RTX 3090']", {"gpu_name": {"in": ["RTX 4090", "RTX 3090"]}}),
        ("gpu_name = “RTX 4090”", {"gpu_name": {"eq": "RTX 4090"}}),
        ("cpu_ram>=200,\nDPH < $0.6", {"cpu_ram": {"gte": 200000}, "dph_total": {"lt": 0.6}}),
        ("gpu_ram gt 12.5 duration>3", {"gpu_ram": {"gt": 12500}, "duration": {"gt": 259200}}),
        ("geolocation not in [cn,RU]", {"geolocation": {"notin": ["CN", "RU"]}}),
        ("machine_id in [7,8] id not eq 3", {"machine_id": {"in": [7, 8]}, "id": {"neq": 3}}),
        ("driver_version>=535.86.05", {"driver_version": {"gte": 535086005}}),
        ("verified=True external=None", {"verified": {"eq": True}, "external": {"eq": None}}),
        ("dph>0.1 dph<0.5 dph<0.9", {"dph_total": {"gt": 0.1, "lt": 0.5}}),
        ("geolocation!=CN geolocation!=RU geolocation notin [KP]", {"geolocation": {"notin": ["CN", "RU", "KP"]}}),
        ("num_gpus in [1,2] num_gpus in [2,4]", {"num_gpus": {"in": [2]}}),
        ("gpu_name=A40 gpu_name=A40 ask_contract_id=3", {"gpu_name": {"eq": "A40"}, "id": {"eq": 3}}),
        ("num_gpus>1 num_gpus=any", {}),
    ],
)
def test_text_becomes_wire_filters(text, filters):
    assert Query.parse(text).filters == filters


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu_name=RTX 4090", "underscores"),
        ("dph", "Expected an operator"),
        ("dph=<1", "Unknown operator"),
        ("dph<", "missing"),
        ("gpu_name= dph<1", "missing"),
        ("gpu_name in [A40", "unclosed"),
        ('gpu_name=""', "empty"),
        ("id in []", "empty"),
        ("id=[1,2]", "in or notin"),
        ("dph<any", "only with ="),
        ("dph<nan", "plain number"),
        ("dph<null", "more or less"),
        ("cpu_ram>240GB", "in GB"),
        ("cpu_ram>1e308", "plain number"),
        ("verified=maybe", "true or false"),
        ("driver_version>new", "535.86.05"),
        ("dph<1 or dph>2", "all conditions"),
        ("(dph<1)", "parentheses"),
        ("type=bid", "setting of the search"),
        pytest.param("a" * (MAX_LENGTH + 1), "limit is 4,000", id="too long"),
    ],
)
def test_a_bad_query_names_its_fault(text, cause):
    with pytest.raises(QueryError, match=cause):
        Query.parse(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gpu_ram>=12500", "gpu_ram is in GB"),
        ("reliability>95", "from 0 to 1"),
        ("gpu_rum>1", "not a known field"),
        ("geolocation=EU", "not a country"),
        ("gpu_name=rtx4090", "match exactly"),
    ],
)
def test_a_likely_slip_gets_a_warning(text, words):
    [warning] = Query.parse(text).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("text", "can_hold"),
    [
        ("gpu_name=A40 gpu_name=RTX_4090", False),
        ("geolocation=US geolocation!=US", False),
        ("geolocation in [US] geolocation in [SE]", False),
        ("geolocation in [US,SE] geolocation!=US geolocation!=SE", False),
        ("dph>0.9 dph_total<0.5", False),
        ("dph>=0.5 dph<0.5", False),
        ("num_gpus>1 num_gpus<2", False),
        ("verified!=true verified!=false", False),
        ("dph>=0.5 dph<=0.5", True),
        ("dph>0.5 dph<0.51", True),
        ("num_gpus>=1 num_gpus<=3 num_gpus!=1 num_gpus!=3", True),
        ("geolocation!=CN geolocation!=RU", True),
        ("ubuntu_version>20.04 ubuntu_version<24.04", True),
        ("gpu_name=A40 gpu_name=any gpu_name=RTX_4090", True),
    ],
)
def test_conditions_that_cannot_all_hold_are_noticed(text, can_hold):
    query = Query.parse(text)
    assert (not query.conflict, not query.warnings) == (can_hold, can_hold)


def test_an_ordinary_query_gets_no_warning():
    assert Query.parse("disk_space>=250 dph<=0.9 gpu_ram>12.5 cpu_ram>=240 cuda_vers>=13.0").warnings == []


@pytest.mark.parametrize(
    ("text", "field", "good", "bad"),
    [
        ("verified=true", "verification", "verified", "deverified"),
        ("datacenter=true", "hosting_type", 1, 0),
        ("geolocation in [US,SE]", "geolocation", ", US", "US Embassy, DE"),
        ("driver_version>=535.86.05", "driver_version", "535.104.05", "535.54.03"),
        ("driver_version>=570", "driver_vers", 570144000, 565057001),
        ("ubuntu_version>=22.04", "os_version", "24.04", "20.04"),
        ("has_avx=true", "has_avx", 1, 0),
        ("external=false", "external", False, True),
        ("duration>1", "duration", 90000, 10800),
        ("gpu_ram>=24.564", "gpu_ram", 24564, 24563),
        ("novel=2", "novel", 2.0, 3),
    ],
)
def test_a_row_is_matched_by_the_field_that_holds_the_answer_and_passes_without_it(text, field, good, bad):
    verdicts = [Query.parse(text).matches(parse_offer(offer_row(**{field: value}))) for value in (good, bad, None)]
    assert verdicts == [True, False, True]


def test_a_mismatch_is_told_in_the_units_that_were_typed():
    offer = parse_offer(offer_row(cpu_ram=128000))
    assert Query.parse("dph<1 cpu_ram>=240").mismatch(offer) == "cpu_ram is 128, which fails cpu_ram>=240"


def test_price_is_checked_even_without_a_row():
    assert not Query.parse("dph<0.5").matches(Offer(1, 2, "A40", 1, dph=0.6))


def test_joining_queries_cannot_loosen_either():
    policy, search = Query.parse("dph<0.4 id in [1,2] verified=true"), Query.parse("dph<9 id in [2,3] verified=any")
    for both in (policy & search, search & policy):
        assert both.filters == {"dph_total": {"lt": 0.4}, "id": {"in": [2]}, "verified": {"eq": True}}
        assert [both.matches(parse_offer(offer_row(2, dph_total=dph))) for dph in (0.3, 0.5)] == [True, False]


def test_any_text_is_either_refused_or_usable():
    dice, offer, usable = random.Random(1), parse_offer(offer_row(x="b", driver_version="1.2")), 0
    names = ["dph", "x", "verified", "gpu_name", "driver_version", "cpu_ram", "geolocation", "", "é"]
    signs = ["=", "<", ">=", "!=", " in ", " not in ", " ", "=>"]
    values = ["1", "-1e400", "any", "null", "true", "[1,b]", "[null]", "[", '"', "a_b", "\0", "١", "\ud800", ""]
    for _ in range(3000):
        text = " ".join("".join(map(dice.choice, (names, signs, values))) for _ in range(dice.randint(1, 2)))
        try:
            query = Query.parse(text)
        except QueryError:
            continue
        usable += 1
        json.dumps([query.filters, query.warnings, query.mismatch(offer)], allow_nan=False, ensure_ascii=False).encode()
        assert Query.parse(str(query)).filters == query.filters
    assert usable > 100
