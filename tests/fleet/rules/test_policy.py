import pytest

from fleet.rules.policy import Policy, PolicyError


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("mode", " Auto\n", "auto"),
        ("paused", "YES", True),
        ("max_dph", "$7.50", 7.5),
        ("max_dph", '"3"', 3),
        ("max_cost_per_proof", "", None),
        ("max_cost_per_proof", "none", None),
        ("tasks", "porep, PSProve,", ("PoRep", "PSProve")),
        ("image", " 'Example/Worker:1' ", "Example/Worker:1"),
        ("nominal_rates", "RTX_4090:60, A40: 30", {"RTX 4090": 60, "A40": 30}),
    ],
)
def test_values_work_as_people_type_them(name, typed, value):
    assert getattr(Policy().changed({name: typed}), name) == value


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_dph": "lots"}, "max_dph: should be a valid number"),
        ({"max_dph": "nan"}, "max_dph: should be a finite number"),
        ({"max_dph": "1,5"}, "max_dph"),
        ({"max_dph": ""}, "max_dph"),
        ({"max_dph": True}, "max_dph"),
        ({"daily_budget": "-1"}, "greater than or equal to 0"),
        ({"mode": "yolo"}, "'observe', 'approve' or 'auto'"),
        ({"max_dhp": "1"}, "did you mean max_dph"),
        ({"tasks": "TreeRC"}, "not a proof task"),
        ({"offer_filter": "dph <"}, "offer_filter: The value after"),
        ({"image": "a b"}, "image name"),
        ({"min_instances": 30}, "above max_instances"),
    ],
)
def test_a_bad_value_is_named(changes, message):
    with pytest.raises(PolicyError, match=message):
        Policy().changed(changes)


def test_what_it_prints_can_be_typed_back():
    policy = Policy().changed({"max_cost_per_proof": 0.008, "offer_filter": 'gpu_name="RTX 4090"'})
    assert Policy().changed(policy.as_text()) == policy
