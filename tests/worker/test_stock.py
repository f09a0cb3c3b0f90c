"""Downloads, against a gateway that misbehaves."""

import pytest

from tests.support.command import wait_for
from tests.worker.servers import FILE_BYTES
from worker.logs import Log
from worker.settings import Settings
from worker.stock import Stock

QUARTER = FILE_BYTES // 4


def fetch(bare, name):
    bare.seconds(gateway_silent=1, backoff=0.01, most_backoff=0.05)
    settings = Settings(bare.env)
    settings.home.mkdir(parents=True)
    stock = Stock(settings, Log(bare.root / "log", {}))
    stock.want([name])
    return stock


@pytest.mark.parametrize(
    ("mishaps", "starts"),
    [
        (["cut", "busy", "stall"], [0, QUARTER, QUARTER, 2 * QUARTER]),
        (["cut", "no range"], [0, QUARTER]),
        (["cut", "wrong"], [0, QUARTER, 0]),
    ],
)
def test_a_download_goes_on_from_what_is_sound(bare, mishaps, starts):
    bare.gateway.mishaps["porep.params"] = mishaps
    stock = fetch(bare, "porep")
    wait_for(lambda: stock.holds("porep") and not stock.problem)
    assert bare.gateway.starts("porep.params") == starts
    assert (bare.params / "porep.params").read_bytes() == bare.gateway.files["porep.params"]
    assert stock.progress("porep") == 1


@pytest.mark.parametrize(
    ("name", "sound", "starts"),
    [("porep.params", True, []), ("porep.params", False, [0]), ("porep.params.part", True, [FILE_BYTES])],
)
def test_a_file_found_on_the_disk_is_checked(bare, name, sound, starts):
    bare.params.mkdir(parents=True)
    (bare.params / name).write_bytes(bare.gateway.files["porep.params"] if sound else b"rot")
    stock = fetch(bare, "porep")
    wait_for(lambda: stock.holds("porep"))
    assert bare.gateway.starts("porep.params") == starts
    assert (bare.params / "porep.params").read_bytes() == bare.gateway.files["porep.params"]


@pytest.mark.parametrize(("name", "file"), [("porep", "porep.vk"), ("c1", "c1.json")])
def test_it_stops_paying_for_a_file_that_is_always_wrong(bare, name, file):
    bare.gateway.mishaps[file] = ["wrong"] * 9
    stock = fetch(bare, name)
    wait_for(lambda: "failed its check 3 times" in stock.problem)
    assert bare.gateway.asked == [(file, 0)] * 3
    assert not list(bare.root.rglob(f"{file}*"))


def test_a_disk_too_small_is_named_before_it_fills_and_the_download_ends_once_there_is_room(bare):
    bare.gateway.mishaps["porep.params"] = ["cut"] + ["huge"] * 10_000
    stock = fetch(bare, "porep")
    wait_for(lambda: "full" in stock.problem)
    assert stock.problem.startswith("The disk is too full for porep.params (porep): it needs 1073741824.1 GiB more")
    (bare.params / "porep.params.part").unlink()
    wait_for(lambda: bare.gateway.starts("porep.params")[-1] == 0)
    bare.gateway.mishaps["porep.params"] = []
    wait_for(lambda: stock.holds("porep") and not stock.problem)
    assert (bare.params / "porep.params").read_bytes() == bare.gateway.files["porep.params"]
