"""Vast.ai's own client is the evidence that the simulator speaks the real protocol."""

import json
import os
import shutil
import subprocess

import pytest

from sim.simulator import Machine


def test_vasts_own_client_can_search_create_list_and_destroy(make_rig, tmp_path):
    program = shutil.which(os.environ.get("VASTAI_BIN") or "vastai")
    if not program:
        pytest.skip("vastai is missing: install vastai==1.9.1 in a separate environment, and set VASTAI_BIN to it")
    rig = make_rig(machines=[Machine(1, gpu="A40"), Machine(2, price=0.8), *(Machine(n) for n in range(3, 30))])

    with rig.serve() as url:
        # Nothing is inherited, so no real key or proxy can reach it.
        env = {"HOME": str(tmp_path), "VAST_URL": url, "VAST_API_KEY": rig.api_key, "VASTAI_NO_UPDATE_CHECK": "1"}

        def vastai(*arguments):
            done = subprocess.run([program, *arguments, "--raw"], env=env, capture_output=True, text=True, timeout=60)
            assert (done.returncode, done.stderr) == (0, "")
            return done.stdout

        offers = json.loads(vastai("search", "offers", "gpu_name=RTX_4090 dph<0.6 cpu_ram>=240", "--storage", "250"))
        assert {(o["machine_id"], o["dph_total"]) for o in offers} == {(n, 0.48) for n in range(3, 30)}

        options = ["--image", "curio:1", "--disk", "250", "--label", "mine", "--env", "-e CURIO_LISTEN=127.1.0.1:9"]
        id = json.loads(vastai("create", "instance", str(offers[0]["id"]), *options, "--ssh", "--direct"))[
            "new_contract"
        ]
        assert rig.rented[id].env == {"CURIO_LISTEN": "127.1.0.1:9"}

        others = [rig.rent(n) for n in range(4, 30)]  # enough for a second page
        rig.advance(10)
        listed = json.loads(vastai("show", "instances"))
        assert [row["id"] for row in listed] == [id, *others]
        assert (listed[0]["label"], listed[0]["actual_status"]) == ("mine", "running")

        vastai("destroy", "instance", str(id), "--yes")
        assert list(rig.rented) == others
