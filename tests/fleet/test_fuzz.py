"""Each parser gives a usable value, or its documented error, whatever it is fed."""

import json

import pytest
from hypothesis import strategies as st

from fleet.rules.policy import Policy, PolicyError
from fleet.views.cuzk import pipeline
from tests.support.fuzz import CUZK_STATUS, altered, assert_storable, damaged, fuzz, only, values


@pytest.mark.parametrize("typed", [True, False])
@fuzz(st.data())
def test_a_policy_value(typed, data):
    name = data.draw(st.sampled_from(sorted(Policy.model_fields)))
    value = data.draw(damaged(Policy().as_text()[name] or "10.0.0.0/8") if typed else values())
    with only(PolicyError):
        policy = Policy().changed({name: value})
        assert_storable(policy.model_dump(mode="json"))
        policy = policy.changed(policy.as_text())
        assert policy.changed(policy.as_text()) == policy


@fuzz(altered(CUZK_STATUS))
def test_the_pipeline_drawn_from_cuzk(status):
    json.dumps(pipeline(status), allow_nan=False)
