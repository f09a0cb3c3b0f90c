from datetime import UTC, datetime

import pytest

from vast import rows

NOW = datetime(2026, 3, 1, tzinfo=UTC)
OFFER = {"id": 1, "machine_id": 2, "num_gpus": 1, "gpu_name": "RTX 4090", "dph_total": 0.4}


@pytest.mark.parametrize("date", [1, -62135596800, NOW.timestamp() * 1000, 253402300799, "nan"])
def test_a_nonsensical_date_is_unknown(date):
    instance = rows.parse_instance({"id": 1, "start_date": date, "end_date": date}, NOW)
    assert (instance.started_at, instance.ends_at, rows.parse_offer(OFFER | {"end_date": date}).ends_at) == (None,) * 3


def test_an_instance_cannot_have_started_next_month():
    assert rows.parse_instance({"id": 1, "start_date": NOW.timestamp() + 3e6}, NOW).started_at is None


@pytest.mark.parametrize("figure", [-1, 1e15, 1e308, "inf"])
def test_an_absurd_size_is_unknown(figure):
    keys = ("cpu_ram", "cpu_cores_effective", "compute_cap", "reliability", "inet_down")
    offer = rows.parse_offer(OFFER | dict.fromkeys(keys, figure))
    assert {offer.cpu_ram_mb, offer.cpu_cores, offer.compute_cap, offer.reliability, offer.download_mbps} == {None}
    instance = rows.parse_instance({"id": 1, "num_gpus": figure, "inet_down_billed": figure})
    assert (instance.num_gpus, instance.downloaded_gb) == (None, None)


@pytest.mark.parametrize("change", [{"dph_total": 0.4 / 3600}, {"num_gpus": 4090}])
def test_an_offer_that_is_too_good_to_be_true_is_unusable(change):
    with pytest.raises(ValueError, match="no usable"):
        rows.parse_offer(OFFER | change)


def test_a_high_price_stays_high():
    assert [rows.parse_instance({"id": 1, "dph_total": dph}).dph for dph in (9999, 1e308)] == [9999, 1e7]
    assert rows.parse_offer(OFFER | {"inet_down_cost": 1e308}).download_per_gb == 1000


def test_absurd_money_is_left_out():
    assert rows.parse_charge({"source": "instance-1", "amount": 1e300}) is None
    assert rows.parse_top_up({"type": "credit", "start": NOW.timestamp(), "amount": -1e300}) is None


@pytest.mark.parametrize("value", [None, -1, 1e308, "TOKEN=abc", ["x"]])
def test_specs_that_are_out_of_form_are_unknown(value):
    keys = ("cpu_ram", "gpu_util", "gpu_temp", "mem_usage", "cuda_max_good", "driver_version", "public_ipaddr")
    assert not any(rows.parse_instance({"id": 1} | dict.fromkeys(keys, value)).specs)
