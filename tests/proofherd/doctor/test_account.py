import math

import pytest

from sim.simulator import Call, Fail
from tests.proofherd.doctor.conftest import says


@pytest.mark.parametrize(
    ("call", "how", "subject", "status", "mend"),
    [
        (Call.LIST, Fail.BAD_KEY, "Vast.ai", "failed", "VAST_API_KEY"),
        (Call.LIST, Fail.NARROW_SCOPE, "Vast.ai", "failed", "instance_read"),
        (Call.LIST, Fail.LIST_GONE, "Search", "skipped", "Mend Vast.ai first"),
        (Call.SHOW, Fail.SESSION_EXPIRED, "Listing", "warning", "absent"),
        (Call.ACCOUNT, Fail.NARROW_SCOPE, "Credit", "warning", "user_read"),
        (Call.CHARGES, Fail.NARROW_SCOPE, "Charges", "warning", "billing_read"),
        (Call.INVOICES, Fail.SUCCESS_FALSE, "Charges", "warning", "top-ups"),
    ],
)
def test_a_call_that_fails_is_named_with_its_mend(sound, call, how, subject, status, mend):
    sound.sim.fail_next(call, how, math.inf)
    says(subject, status, mend)


def each(key, **values):
    return lambda body: [row.update(values) for row in body[key]]


@pytest.mark.parametrize(
    ("call", "edit", "subject", "phrase"),
    [
        ("list", lambda body: body.pop("total_instances"), "Listing", "no total"),
        ("list", lambda body: body.update(total_instances=body["instances_found"]), "Listing", "a total of 1 for 2"),
        ("list", lambda body: body.update(next_token=None), "Listing", "in two pages, the listing fails"),
        ("list", each("instances", dph_total=None), "Listing", "lack dph_total"),
        ("list", each("instances", inet_down_billed=160e9), "Listing", "not in kB"),
        ("user", lambda body: body.pop("credit"), "Credit", "no such figure"),
        ("charges", each("results", items=[]), "Charges", "do not add up"),
        ("charges", each("results", amount=None), "Charges", "no amount"),
    ],
)
def test_a_reply_of_another_shape_gets_a_warning(sound, bend, call, edit, subject, phrase):
    bend(call, edit)
    says(subject, "warning", phrase)


def test_an_account_with_no_credit_fails(sound):
    sound.sim.set_credit(-3)
    says("Credit", "failed", "Add credit")
