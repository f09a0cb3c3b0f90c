"""The two look-up pages say what the code does."""

import re
import shlex

import pytest

from docs import policy_reference
from fleet.rules.narrowing import narrowed
from fleet.rules.policy import DEFAULT_FILTER, Policy
from tests.docs.manual import lines_in_blocks, page, spans
from vast import Query, QueryError, fields
from vast.client import DEFAULT_FILTERS
from vast.query import MAX_LENGTH, OPERATORS


def section(heading):
    return page("queries.md").partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def rows(heading):
    return [line.split("|")[1:-1] for line in section(heading).splitlines() if line.startswith("| `")]


def test_the_policy_page_is_current_and_has_every_setting_once():
    text = page("policy.md")
    assert text == policy_reference.page(), "Run `make reference`."
    assert sorted(re.findall(r"^\| `(\w+)` \|", text, re.M)) == sorted(Policy.model_fields)


@pytest.mark.parametrize("name", ["policy.md", "queries.md"])
def test_a_references_command_makes_a_valid_change(name):
    changes = dict(word.split("=", 1) for word in shlex.split(lines_in_blocks(page(name), "sh")[0])[2:])
    assert Policy().changed(changes) != Policy()


def test_each_example_query_parses_with_no_warning():
    examples = [line.partition("#")[0].strip() for line in lines_in_blocks(page("queries.md"), "query")]
    assert examples[0] == DEFAULT_FILTER
    for example in examples:
        query = Query.parse(example)
        assert (bool(query.conditions), query.warnings) == (True, []), example


def test_it_names_every_field_with_its_unit_and_no_other():
    described = {name: text for names, text in rows("Fields") for name in spans(names)}
    assert set(described) == fields.KNOWN | set(fields.ALIASES)
    for name, (_, unit) in fields.UNITS.items():
        assert unit in described[name], name
    for alias, name in fields.ALIASES.items():
        assert described[alias] == described[name]
    assert {name for name, text in described.items() if "`true` or `false`" in text} >= fields.FLAGS


def test_it_gives_every_operator_the_hidden_conditions_and_the_limit():
    spellings = [set(spans(first + others)) for first, others, _ in rows("Syntax")]
    assert set().union(*spellings) == set(OPERATORS)
    assert all(len({OPERATORS[spelling] for spelling in row}) == 1 for row in spellings)
    assert " ".join(DEFAULT_FILTERS) in spans(section("The default filter"))
    assert set(spans(section("Traps"))) >= fields.CONTROL_KEYS
    assert f"{MAX_LENGTH:,} characters" in section("Syntax")


def result_of(text):
    try:
        query = Query.parse(text)
    except QueryError:
        return "Refused"
    return "Contradiction" if query.conflict else "Warning" if query.warnings else "Fine"


@pytest.mark.parametrize(("trap", "result", "instead"), rows("Traps"))
def test_each_trap_has_its_stated_result_and_its_mend_works(trap, result, instead):
    assert (result_of(*spans(trap)), result_of(*spans(instead))) == (result.partition(":")[0].strip(), "Fine")


def test_proposals_narrow_as_shown():
    examples = [spans("".join(row)) for row in rows("What the agent may change")]
    assert [narrowed(yours, added) for yours, added, _ in examples] == [result for *_, result in examples] != []
