import re
import socket
import subprocess
import time
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from fleet.models import NodeHost, current_policy
from proofherd import doctor
from proofherd.doctor import layers, logins, node_host, paths, probes, scripts, services
from sim.wire import Reply
from tests.docs.manual import sources
from tests.proofherd.doctor.conftest import install_curio, says
from tests.support.loopback import free_port


def printed():
    """What `doctor` prints: its lines that are not ok, and its scripts, each by subject."""
    out = StringIO()
    try:
        call_command("doctor", stdout=out)
    except CommandError:
        assert "\nfailed " in out.getvalue()
    assert "planted" not in out.getvalue()
    lines, *rest = re.split(r"\nFor ([\w ]+):\n\n", out.getvalue())
    doubted = {line[13:24].strip(): line for line in lines.splitlines() if not line.startswith("ok")}
    return doubted, dict(zip(rest[::2], rest[1::2], strict=True))


def apply_sql(herd, script):
    herd.sim.db.execute(script.replace("'PASSWORD_HERE'", "'planted-db'"))


def apply_layer(herd, script):
    """Through a real shell, to a `curio` that hands back what it was given."""
    curio = 'curio() { [ "$1 $2 $3 $#" = "config set --title 4" ] && echo "$4" && cat; }\n'
    title, _, config = subprocess.check_output(["/bin/sh", "-c", curio + script], text=True, env={}).partition("\n")
    herd.sim.set_layer(title, config)
    return title


def gives(check, status, *phrases):
    found, text = check()
    assert (found, [phrase for phrase in phrases if phrase not in text], "planted" in text) == (status, [], False), text


def list_storage(herd, *urls):
    herd.sim.db.execute("DELETE FROM storage_path")
    herd.sim.db.execute("INSERT INTO storage_path (storage_id, urls) VALUES ('one', %s)", [",".join(urls)])


def test_what_it_prints_turns_every_check_green(cluster_host, settings, serve):
    herd = cluster_host
    herd.outside.curio.database = herd.as_reader
    herd.policy(tasks="PSProve,PoRep")
    herd.sim.set_layer("base", "[Subsystems]\nEnableWindowPost = true\nEnableUpdateProve = true")
    settings.NODE_ENV["CURIO_LAYERS"] = "Ada's gpus"
    list_storage(herd, f"{serve(lambda request: Reply('', 401))}/remote")
    doubted, given = printed()
    assert [subject for subject, line in doubted.items() if line.startswith("failed")] == ["Curio", "Node login"]
    for _ in range(2):  # It may be pasted again.
        apply_sql(herd, given["Login"] + given["Node login"])
    assert list(printed()[0]) == ["Layers"]
    assert apply_layer(herd, given["Layers"]) == "Ada's gpus"
    herd.sim.db.execute("CREATE TABLE from_an_upgrade (id serial)")
    assert printed() == ({}, {})
    gives(layers.stacked, "ok", "give a worker EnablePoRepProof, EnableProofShare and cuzk")


def test_each_grant_that_is_missing_is_named(cluster_host, settings):
    herd, role = cluster_host, f'"{settings.NODE_ENV["CURIO_DB_USER"]}"'
    herd.outside.curio.database, name = herd.as_reader, settings.CURIO_DSN.rpartition("/")[2]
    apply_sql(herd, scripts.reader(current_policy()))
    for revoked, phrase in [
        (f"CREATE ON DATABASE {name}", "lacks CREATE on the database."),
        ("CREATE ON SCHEMA curio", "lacks CREATE on the schema."),
        ("USAGE ON SCHEMA curio", "lacks USAGE on the schema."),
        ("DELETE ON harmony_task", "lacks the right to read and write harmony_task."),
        ("USAGE ON SEQUENCE harmony_task_id_seq", "lacks USAGE on harmony_task_id_seq."),
    ]:
        apply_sql(herd, f"{scripts.writer(current_policy())} REVOKE {revoked} FROM {role}")
        gives(logins.node, "failed", phrase)
    herd.sim.db.execute(f'REVOKE SELECT ON sector_path_url_liveness FROM "reader-{name}"')
    gives(logins.reader, "warning", "may not read sector_path_url_liveness.")
    gives(paths.reachable, "warning", "StorageMetaGC")
    settings.NODE_ENV["CURIO_DB_PASSWORD"] = "planted-wrong"
    gives(logins.node, "failed", "authentication failed", "in PROOFHERD_NODE_CURIO_DB_*")
    apply_sql(herd, scripts.writer(current_policy()))
    herd.sim.db.execute(f"ALTER ROLE {role} PASSWORD 'PASSWORD_HERE'")
    settings.NODE_ENV["CURIO_DB_PASSWORD"] = "PASSWORD_HERE"
    gives(logins.node, "warning", "placeholder")
    del settings.NODE_ENV["CURIO_DB_PASSWORD"]
    gives(logins.node, "warning", "default login")


def test_the_readers_check_covers_each_table_that_we_name_in_a_query():
    text = "".join(path.read_text() for path in sources("curio"))
    assert {name for name in re.findall(r"(?:FROM|JOIN) ([a-z]+_\w+)", text) if name[:3] != "pg_"} <= set(logins.READ)


def test_no_script_replaces_the_clusters_own_layer_or_widens_a_shared_login(db, settings):
    settings.CURIO_DSN, settings.WORKER_ENV = "postgresql://ada@127.0.0.1:1/db", {"CURIO_DB_USER": "ada"}
    policy = current_policy()
    assert "--title proofherd-colocated" in scripts.layer(policy)
    assert "ada" not in scripts.reader(policy) + scripts.writer(policy)


def test_what_the_host_lacks_is_named(cluster_host, settings, tmp_path, serve):
    install_curio(tmp_path, "1.29.0")
    gives(node_host.programs, "failed", "newer than", "migrate")
    install_curio(tmp_path, "1.28.1")
    gives(node_host.programs, "warning", "older than the cluster's 1.28.3", "rewrite the base layer")
    (tmp_path / "ssh").unlink()
    gives(node_host.programs, "failed", "no ssh on its PATH")
    (tmp_path / "all.params").rename(tmp_path / "all.params.part")
    gives(node_host.parameters, "warning", "0 of the 134 GiB", "curio fetch-params")

    port, closed = settings.NODE_ENV["CURIO_DB_CASSANDRA_PORT"], free_port()
    settings.NODE_ENV["CURIO_DB_CASSANDRA_PORT"] = str(closed)
    gives(services.cassandra, "failed", f"Port {closed} of 127.0.0.1")
    for info, status, phrase in [
        (f"planted.signer:ws://127.0.0.1:{port}", "ok", "can sign"),
        (f"planted.reader:/ip4/127.0.0.1/tcp/{port}/http", "warning", "cannot sign"),
        (f"planted.wrong:/ip4/127.0.0.1/tcp/{port}/http", "failed", "refuses the token"),
        (f"planted.signer:/ip4/127.0.0.1/tcp/{closed}/http", "failed", "does not answer."),
        (f"planted.signer:ws://127.0.0.1:{port},planted.x:ws://127.0.0.1:{closed}", "warning", f"{closed} does not"),
        (f"planted.signer:{serve(lambda request: Reply('Welcome'))}", "warning", "as Lotus does"),
        ("planted.signer", "failed", "cannot be read"),
        ("", "failed", "say where it is"),
    ]:
        settings.NODE_ENV["FULLNODE_API_INFO"] = info
        gives(services.lotus, status, phrase)
    cluster_host.sim.set_layer("base", f'[Apis]\nChainApiInfo = ["planted.signer:/ip4/127.0.0.1/tcp/{port}/http"]')
    gives(services.lotus, "ok")

    NodeHost.objects.update(capacity=3)
    gives(node_host.nodes, "warning", "room for 3 nodes", "PROOFHERD_MAX_NODES")
    (tmp_path / "nodes/host").unlink()
    list_storage(cluster_host, f"http://127.0.0.1:{closed}/remote")
    there = {found.subject for found in doctor.examine() if "run `proofherd doctor` there" in found.text}
    assert (there, (tmp_path / "nodes/host").exists()) == ({*doctor.OF_THIS_HOST, "Paths"}, False)
    NodeHost.objects.update(seen_at=None)
    gives(node_host.nodes, "failed", "No `proofherd nodes` is alive")


def test_each_storage_url_is_tried_quickly_with_no_secret_and_no_redirect(cluster_host, serve, monkeypatch):
    herd, heard = cluster_host, []
    beyond = serve(lambda request: heard.append("followed"))
    moved = serve(lambda request: heard.append(request.authorization) or Reply("", 302, {"Location": beyond}))
    list_storage(herd, f"{moved.replace('//', '//ada:planted@')}/remote?key=planted")
    gives(paths.reachable, "ok", "1 storage URL")
    assert heard == [""]
    now, gone = herd.clock.now(), f"http://127.0.0.1:{free_port()}"
    row = "INSERT INTO sector_path_url_liveness (storage_id, url, last_checked, last_dead) VALUES ('one', %s, %s, %s)"
    herd.sim.db.execute(row, [f"{moved}/planted", now, now])
    gives(paths.reachable, "warning", f"last try of {moved} failed", "StorageMetaGC")
    herd.sim.db.execute(row, [f"{gone}/planted", now, now])
    gives(paths.reachable, "failed", f"storage at {gone}.", "StorageMetaGC")

    monkeypatch.setattr(probes, "EACH_SECONDS", 0.3)
    silent = [socket.create_server(("127.0.0.1", 0)) for _ in range(60)]
    list_storage(herd, "planted", *(f"http://127.0.0.1:{each.getsockname()[1]}/remote" for each in silent))
    began = time.monotonic()
    gives(paths.reachable, "failed", "more.")
    assert time.monotonic() - began < 60 * 0.3 / 2
    for each in silent:
        each.close()


def test_colocated_hears_of_the_danger_to_its_storage_before_the_first_rental(sound):
    list_storage(sound, "http://127.0.0.1:1/remote", "http://127.0.0.1:2/remote")
    says("Paths", "warning", "2 storage URLs", "StorageMetaGC", "layout=dedicated")


@pytest.mark.parametrize("layout", ["colocated", "dedicated"])
def test_a_layer_that_enables_none_of_the_waiting_work_is_reported(make_herd, layout):
    herd = make_herd(demand=0, policy={"layout": layout})
    title = {"colocated": "snark-provider", "dedicated": "proofherd-dedicated"}[layout]
    herd.sim.set_layer(
        title, f'[Subsystems]\nEnableProofShare = true\n[Cuzk]\nAddress = "{scripts.cuzk_address(layout)}"'
    )
    gives(layers.stacked, "ok")
    herd.sim.add_tasks(3, "PoRep")
    gives(layers.stacked, "warning", "none of the waiting work", "3 PoRep")
