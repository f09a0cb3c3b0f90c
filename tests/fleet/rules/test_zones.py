import pytest

from fleet.rules.policy import Policy, PolicyError
from fleet.rules.zones import zone_named


@pytest.mark.parametrize(
    ("typed", "key"), [("utc", "UTC"), (" europe/berlin ", "Europe/Berlin"), ("America/new york", "America/New_York")]
)
def test_a_zone_is_found_as_people_type_it(typed, key):
    assert zone_named(typed).key == Policy.of({"time_zone": typed}).time_zone == key


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("Berlin", "did you mean Europe/Berlin"),
        ("Europe/Berln", "did you mean Europe/Berlin"),
        # Etc/GMT+2 is two hours behind UTC, so it must not be offered for this.
        ("GMT+2", "(?!.*Etc)is not a time zone"),
        *((text, "name one like") for text in ("", "Europe", "../zone.tab", "a\0b", "x" * 9999)),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_anything_else_is_refused_with_a_hint(typed, hint):
    with pytest.raises(ValueError, match=hint) as refusal:
        zone_named(typed)
    assert len(str(refusal.value)) < 150
    with pytest.raises(PolicyError, match="time_zone"):
        Policy.of({"time_zone": typed})
