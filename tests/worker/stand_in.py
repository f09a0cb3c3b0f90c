"""Stands in for curio, cuzk, cuzk-bench and a tunnel, by the name it is run under. Files in `switches/` steer it."""

import argparse
import json
import os
import socket
import sys
import threading
import time
import tomllib
import zlib
from contextlib import suppress
from pathlib import Path

ROOT = Path(os.environ["PROOFHERD_ROOT"])
NAME, ARGUMENTS = Path(sys.argv[0]).name, sys.argv[1:]
PREFACE, SETTINGS_FRAME = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", bytes.fromhex("000000040000000000")
LAST_DATA = b"\0\1"  # a frame's type and flags


def switch(name, once=False):
    path = ROOT / "switches" / name
    on = path.exists()
    if on and once:
        path.unlink()
    return on


def curio():
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="version", version="curio version 1.28.1+mainnet+git_0a1b2c3")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fetch-params").add_argument("size")
    run, cli = commands.add_parser("run"), commands.add_parser("cli")
    for flag in ("--listen", "--name", "--layers"):
        run.add_argument(flag)
    cli.add_argument("--machine", required=True)
    cli.add_argument("verb", choices=["cordon", "uncordon"])
    asked = parser.parse_args()
    if asked.command == "fetch-params":
        fetch(asked.size)
    elif asked.command == "cli":
        sys.exit(switch("cordon-fails"))
    else:
        print(f"connecting with password {os.environ.get('CURIO_DB_PASSWORD')}")
        while not switch("restart-request", once=True):
            time.sleep(0.05)
        sys.exit(100)


def fetch(size):
    folder = Path(os.environ["FIL_PROOFS_PARAMETER_CACHE"])
    (folder / "small.vk").write_bytes(os.urandom(8192))
    if switch("fetch-fails", once=True):
        sys.exit("ERROR: fetching file: unexpected EOF")
    if switch("fetch-stalls", once=True):
        time.sleep(600)
    if size == "32GiB":
        (folder / "porep.params").write_bytes(os.urandom(8192))


def cuzk():
    config = tomllib.loads(Path(ARGUMENTS[ARGUMENTS.index("--config") + 1]).read_text())
    if switch("cuzk-fails") or not Path(config["srs"]["param_cache"], "porep.params").exists():
        sys.exit("Error: failed to load SRS")
    addresses = [config["daemon"][key].split(":") for key in ("listen", "status_listen")]
    grpc, status = (socket.create_server((host, int(port))) for host, port in addresses)
    print(f"cuzk-daemon ready, serving on {config['daemon']['listen']}")
    if not os.fork():
        while True:
            threading.Thread(target=serve_grpc, args=(grpc.accept()[0],)).start()
    while True:
        with status.accept()[0] as link:
            link.recv(4096)
            jobs = [{"job_id": "j1", "proof_kind": "porep-c2", "total_partitions": 10, "partitions_done": 3}]
            failed = [{"job_id": "j0", "partitions": [{"state": state} for state in ("done", "failed", "pending")]}]
            page = {
                "pipelines": jobs * switch("proving") + failed * switch("failed-job"),
                "counters": {"queue_depth": 0},
            }
            if not switch("cuzk-hangs"):
                link.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + json.dumps(page).encode())


def serve_grpc(link):
    """Greets as an HTTP/2 server does. A request is DATA frames, and its proof is their CRC, once not `proving`."""
    with link, link.makefile("rb") as incoming, suppress(OSError):
        if incoming.read(len(PREFACE)) == PREFACE:
            link.sendall(SETTINGS_FRAME)
            proof = size = 0
            while len(head := incoming.read(9)) == 9:
                data = incoming.read(int.from_bytes(head[:3]))
                proof, size = zlib.crc32(data, proof), size + len(data)
                if head[3:5] == LAST_DATA:
                    print(f"proving {size} bytes")
                    while switch("proving"):
                        time.sleep(0.05)
                    link.sendall(proof.to_bytes(4))
                    proof = size = 0


def cuzk_bench():
    Path(ARGUMENTS[ARGUMENTS.index("--c1") + 1]).read_bytes()
    count, failed = int(ARGUMENTS[ARGUMENTS.index("--count") + 1]), int(switch("proofs-fail"))
    print(f"=== Batch Summary ===\ntotal time:    {count * 42.5}s\ncompleted:     {count - failed}")
    print(f"failed:        {failed}")
    if count > failed:
        print("wall time:     avg=89.0s\nprove time:    avg=42.0s\nthroughput:    1.412 proofs/min (42.5s/proof)")


def tunnel():
    """As with a real one, its near end accepts connections even when the far end is gone."""
    server = socket.create_server(("127.0.0.1", int(os.environ["CURIO_DB_PORT"])))
    while True:
        with server.accept()[0] as link:
            if link.recv(8) == bytes.fromhex("0000000804d2162f") and not switch("outage"):
                link.sendall(b"N")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with open(ROOT / "runs.jsonl", "a") as runs:
        print(json.dumps({"command": [NAME, *ARGUMENTS], "pid": os.getpid(), "env": dict(os.environ)}), file=runs)
    {"curio": curio, "cuzk": cuzk, "cuzk-daemon": cuzk, "cuzk-bench": cuzk_bench, "tunnel": tunnel}[NAME]()
