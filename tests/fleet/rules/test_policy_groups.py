from fleet.rules.policy import Policy
from fleet.rules.policy_groups import GROUPS


def test_every_setting_is_in_exactly_one_group():
    assert sorted(name for names in GROUPS.values() for name in names) == sorted(Policy.model_fields)
