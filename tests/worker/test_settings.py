import pytest

from worker.settings import Settings


def test_logins_see_known_settings_only():
    settings = Settings({"MIN_RATE": "30", "PAVAIL": "p1:abc", "CURIO_DB_PASSWORD": "pw", "CURIO_NODE_NAME": 'a"\nB=1'})
    lines = settings.for_logins('PATH="/bin"\nMIN_RATE="20"\n').splitlines()
    assert [line for line in lines if not line.startswith(("FIL_", "CURIO_LAYERS"))] == ['PATH="/bin"', 'MIN_RATE="30"']


@pytest.mark.parametrize(
    ("name", "value"),
    [("MIN_RATE", "nan"), ("CURIO_DB_PORT", "70000"), ("CURIO_LISTEN", "0.0.0.0:12300"), ("PAVAIL", "p1:abc")],
)
def test_a_bad_setting_is_named(name, value):
    good = {"CURIO_LISTEN": " 127.1.2.3:12300 "}
    assert Settings(good).faults == []
    [fault] = Settings(good | {name: value}).faults
    assert fault.startswith(name)


def test_a_dedicated_rental_needs_no_setting_of_curios_and_always_fetches_porep():
    dedicated = {"PROOFHERD_LAYOUT": "dedicated"}
    settings = Settings(dedicated | {"PROOF_PARAMS": "snap"})
    assert (settings.faults, settings.proof_params) == ([], ["porep", "snap"])
    [fault] = Settings(dedicated | {"PROOF_PARAMS": "porep,wpost"}).faults
    assert fault.startswith("PROOF_PARAMS")
