"""The colocated supervisor's life, against a scripted manager. test_whole_life.py has the real one."""

import os
import signal

import pytest

from tests.worker.conftest import is_alive


def test_a_second_onstart_a_killed_supervisor_and_a_new_container_each_leave_one_curio_and_redo_nothing(box, manager):
    box.start()
    first = box.curio()
    box.start()
    box.until(lambda: "A supervisor is running already." in box.log)
    assert box.alive("curio", "run") == [first["pid"]]

    os.kill(box.supervisor, signal.SIGKILL)
    second = box.curio(2)
    assert box.alive("curio", "run") == [second["pid"]]
    assert len(box.alive("cuzk")) == len(box.alive("tunnel")) == 1

    box.stop()
    box.start()
    box.curio(3)
    assert (len(box.runs("curio", "fetch-params")), len(box.runs("cuzk-bench"))) == (1, 2)
    assert (box.root / "etc/environment").read_text().count("CURIO_LISTEN") == 1

    os.kill(box.supervisor, signal.SIGTERM)
    box.until(lambda: not box.alive() and not is_alive(box.supervisor))


def test_it_boots_through_an_outage_of_the_manager_and_then_reports_in_order(box, manager):
    manager.down = True
    box.seconds(patience=0.3)
    box.start(MIN_RATE="84", CURIO_MAX_VERSION="1.28.1")
    curio = box.curio()
    manager.down = False
    box.until(lambda: manager.bodies("/running"))
    stages = [path for path, _ in manager.heard if path not in ("/heartbeat", "/api/log-push")]
    assert stages == ["/register", "/param-done", "/bench-done", "/running"]
    assert manager.bodies("/bench-done") == [{"uuid": "u1", "rate": 84.72}]
    manager.beats()
    assert len([beat for beat in manager.bodies("/heartbeat") if beat["round_trip_ms"] is not None]) == 1
    assert box.alive("curio", "run") == [curio["pid"]]


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ({"MIN_RATE": "85"}, "84.72 proofs per hour, which did not pass"),
        ({"CURIO_MAX_VERSION": "1.28.0"}, "may not start: CURIO_MAX_VERSION is 1.28.0"),
        ({"CURIO_LAYERS": "snark-provider, post"}, "must never run on a rental"),
    ],
)
def test_with_no_manager_the_environment_keeps_curio_from_starting(box, env, problem):
    box.start(**env)
    box.until(lambda: problem in box.log)
    if "CURIO_MAX_VERSION" in env:
        box.until(lambda: box.done.get("passed"))
    os.kill(box.supervisor, signal.SIGTERM)
    box.until(lambda: not is_alive(box.supervisor))
    assert "Started curio." not in box.log


def test_hold_keeps_curio_from_starting_but_never_stops_it(box, manager):
    manager.reply["curio"] = "hold"
    box.start()
    box.until(lambda: manager.bodies("/bench-done"))
    assert manager.beats()["curio_version"].startswith("1.28.1")
    assert not box.runs("curio", "run")
    manager.reply["curio"] = "run"
    curio = box.curio()
    manager.reply["curio"] = "hold"
    assert manager.beats()["curio_running"]
    assert is_alive(curio["pid"])


def test_a_failed_and_a_stalled_download_are_retried_and_failed_proofs_make_a_rate_of_zero(box, manager):
    for switch in ("fetch-fails", "fetch-stalls", "proofs-fail"):
        box.switch(switch)
    manager.reply["passed"] = False
    box.seconds(fetch_stall=1.5)
    box.start()
    manager.hears("did not pass")
    assert len(box.runs("curio", "fetch-params", "32GiB")) >= 3
    assert any(0 < beat["progress"] < 1 for beat in manager.bodies("/heartbeat"))
    assert manager.bodies("/bench-done")[0]["rate"] == 0
    assert not box.runs("curio", "run")


def test_curio_does_not_run_while_cuzk_is_dead_or_hung(box, manager):
    box.seconds(cuzk_silent=2)
    box.start()
    box.curio()
    box.switch("cuzk-fails")
    os.kill(box.alive("cuzk")[0], signal.SIGKILL)
    manager.hears("failed to load SRS")
    assert not box.alive("curio", "run")
    box.switch("cuzk-fails", on=False)
    curio = box.curio(2)
    manager.beats()
    box.switch("cuzk-hangs")
    box.until(lambda: "Stopping cuzk: cuzk does not answer" in box.log and not is_alive(curio["pid"]))


def test_curio_restarts_on_its_own_request_and_once_for_each_of_the_managers(box, manager):
    box.start()
    box.curio()
    box.switch("restart-request")
    box.curio(2)
    assert "exited with code" not in box.log
    manager.reply["restarts"] = 1
    box.curio(3)
    assert len(box.runs("cuzk")) == 2
    box.stop()
    box.start()
    box.curio(4)
    assert box.log.count("Stopping cuzk: the manager asked") == 1
    assert box.done["restarts"] == 1


@pytest.mark.parametrize(("row_lost", "starts"), [(600, 1), (0.2, 2)])
def test_only_a_long_tunnel_outage_restarts_curio(box, manager, row_lost, starts):
    box.seconds(row_lost=row_lost, tunnel_dead=1)
    box.start()
    curio = box.curio()
    box.switch("outage")
    manager.hears("database does not answer")
    box.until(lambda: "Stopping tunnel" in box.log)
    assert is_alive(curio["pid"])
    box.switch("outage", on=False)
    last = box.curio(starts)
    box.until(lambda: not manager.beats(2)["problem"])
    assert box.alive("curio", "run") == [last["pid"]]


@pytest.mark.parametrize("cordon_fails", [False, True])
def test_a_drain_waits_for_the_proofs_and_is_undone_even_in_a_new_container(box, manager, cordon_fails):
    box.start()
    curio = box.curio()
    box.switch("proving")
    if cordon_fails:
        box.switch("cordon-fails")
    manager.reply["curio"] = "drain"
    box.until(lambda: box.runs("curio", "cli", "--machine", "127.9.9.9:12300", "cordon"))
    assert manager.beats(6)["cuzk"]["pipelines"]
    assert is_alive(curio["pid"])
    box.switch("proving", on=False)
    box.until(lambda: not manager.beats(1)["curio_running"])
    assert not box.alive("curio", "run")

    box.stop()
    manager.reply["curio"] = "run"
    box.start()
    box.until(lambda: box.runs("curio", "cli", "--machine", "127.9.9.9:12300", "uncordon"))
    box.curio(2)


def test_a_long_drain_ignores_a_failed_job_and_only_the_manager_ends_it(box, manager):
    box.switch("failed-job")
    box.start()
    box.curio()
    manager.reply["curio"] = "drain"
    box.until(lambda: "Stopping curio: its proofs are done" in box.log)
    manager.reply["restarts"] = 1
    box.until(lambda: len(box.runs("cuzk")) == 2 and manager.beats(1)["cuzk"])

    box.stop()
    manager.down = True
    box.seconds(patience=0)
    box.start()
    box.until(lambda: "starts only when the manager says so" in box.log and len(box.runs("cuzk")) == 3)
    manager.down = False
    box.until(lambda: manager.beats(1)["cuzk"])
    assert len(box.runs("curio", "run")) == 1

    manager.reply["curio"] = "run"
    curio = box.curio(2)
    box.until(lambda: not box.done["cordoned"])
    assert box.alive("curio", "run") == [curio["pid"]]
