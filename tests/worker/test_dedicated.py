"""A bare image, from the real onstart text to a proving cuzk, against a scripted manager."""

import os
import signal
import socket

from tests.worker.servers import FILE_BYTES

QUARTER = FILE_BYTES // 4


def test_a_bare_image_boots_proves_takes_more_parameters_and_restarts_when_told(bare, link):
    (bare.programs / "cuzk").rename(bare.programs / "cuzk-daemon")
    link.reply |= {"curio": "drain", "params": ["porep", "unheard of", {}]}
    bare.start()
    bare.until(lambda: link.bodies("/bench-done") and link.bodies("/api/log-push"))
    beat = link.beats(2)
    assert (beat["params"], beat["lacks"], beat["progress"], beat["problem"]) == (["porep"], [], 1, "")
    assert beat["cuzk"]["pipelines"] == []
    assert [name for name, _ in bare.gateway.asked] == ["c1.json", "porep.vk", "porep.params"]
    with socket.create_connection(("127.0.0.1", int(bare.env["CUZK_PORT"])), 60) as grpc:
        grpc.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        assert grpc.recv(9)[3] == 4  # SETTINGS

    link.reply["params"] = ["porep", "snap"]
    bare.until(lambda: link.beats(1)["params"] == ["porep", "snap"])
    assert (bare.params / "snap.params").read_bytes() == bare.gateway.files["snap.params"]
    [first] = bare.runs("cuzk-daemon")
    assert bare.alive("cuzk-daemon") == [first["pid"]]
    assert "PROOFHERD_TOKEN" not in first["env"]

    link.reply["restarts"] = 1
    bare.until(lambda: len(bare.runs("cuzk-daemon")) == 2)
    assert first["pid"] not in bare.alive()
    stages = [path for path, _ in link.heard if path not in ("/heartbeat", "/api/log-push")]
    assert stages == ["/register", "/param-done", "/bench-done"]
    assert link.bodies("/bench-done") == [{"uuid": "u1", "rate": 84.72}]


def test_it_outlives_a_new_container_in_mid_download_a_kill_and_a_silent_manager(bare, link):
    bare.gateway.mishaps["snap.params"] = ["stall"]
    bare.start(PROOF_PARAMS="porep,snap")
    beat = bare.until(lambda: (beat := link.beats(1))["progress"] > 0.84 and beat)
    assert (round(beat["progress"], 2), beat["params"]) == (0.85, ["porep"])
    assert not (bare.params / "snap.params").exists()
    assert not link.bodies("/param-done")

    bare.stop()
    link.down = True
    bare.start()
    bare.until(lambda: bare.done.get("rate"))
    assert bare.gateway.starts("snap.params") == [0, QUARTER]
    bare.start()
    bare.until(lambda: "A supervisor is running already." in bare.log)

    os.kill(bare.supervisor, signal.SIGKILL)
    link.down = False
    bare.until(lambda: len(bare.runs("cuzk")) == 2 and link.bodies("/bench-done"))
    assert (len(bare.alive("cuzk")), len(bare.runs("cuzk-bench")), len(bare.gateway.asked)) == (1, 2, 6)


def test_an_image_that_lacks_programs_says_which_and_downloads_nothing(bare, link):
    for name in ("cuzk", "cuzk-bench"):
        (bare.programs / name).unlink()
    bare.start()
    assert link.hears("The image lacks cuzk, cuzk-bench:")["lacks"] == ["cuzk", "cuzk-bench"]
    assert link.beats(2)["params"] == []
    assert not bare.gateway.asked
