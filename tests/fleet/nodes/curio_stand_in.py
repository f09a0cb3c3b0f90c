"""Stands in for a dedicated node's `curio`, on a SQLite cluster. Files beside it give the time, and steer it.

As the real one does, it claims work whether or not cuzk answers, and claims a failed task again at once.
"""

import argparse
import json
import os
import signal
import socket
import sqlite3
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

ROOT = Path(sys.argv[0]).parent
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000040000000000")
FRAME_BYTES = 1_000_000
MAX_PENDING, CONNECT_SECONDS = 10, 20
SHUTDOWN_SECONDS = 0.3  # It goes on working while it closes its servers.
UNAVAILABLE = "error: update prove: cuzk snap prove failed: cuzk Prove RPC: rpc error: code = Unavailable desc = "


def read(name):
    return (ROOT / name).read_text() if (ROOT / name).exists() else ""


def prove():
    data, frames, expected = os.urandom(FRAME_BYTES), int(read("megabytes")), 0
    with socket.socket(socket.AF_UNIX) as cuzk, cuzk.makefile("rb") as replies:
        cuzk.settimeout(CONNECT_SECONDS)
        cuzk.connect("cuzk.sock")
        cuzk.sendall(GREETING)
        if not replies.read(9):
            raise OSError("error reading server preface: EOF")
        cuzk.settimeout(None)
        for frame in range(1, frames + 1):
            cuzk.sendall(FRAME_BYTES.to_bytes(3) + bytes([0, frame == frames, 0, 0, 0, 1]) + data)
            expected = zlib.crc32(data, expected)
        if not (proof := replies.read(4)):
            raise OSError("error reading from server: EOF")
    if proof != expected.to_bytes(4):
        os.abort()


class Node:
    def __init__(self, address, name, layers):
        self.address, self.working, self.lock, self.wake = address, set(), threading.Lock(), threading.Event()
        self.db = sqlite3.connect(ROOT / "curio.db", timeout=60, check_same_thread=False)
        self.db.execute("PRAGMA synchronous = OFF")
        if not (adopted := self.sql("SELECT id FROM harmony_machines WHERE host_and_port = ?", address)):
            columns = "host_and_port, last_contact, cpu, ram, gpu"
            new = f"INSERT INTO harmony_machines ({columns}) VALUES (?, ?, 8, 1, 0) RETURNING id"
            adopted = self.sql(new, address, read("clock"))
        [[self.id]] = adopted
        self.sql(
            "REPLACE INTO harmony_machine_details (machine_id, tasks, layers, startup_time, machine_name, version) "
            "VALUES (?, 'PSProve,PoRep,UpdateProve', ?, ?, ?, ?)",
            *(self.id, f"base,{layers}", read("clock"), name, read("version").partition("+")[0]),
        )

    def sql(self, statement, *values):
        with self.lock, self.db:
            return self.db.execute(statement, values).fetchall()

    def run(self):
        beat = None
        while True:
            self.wake.clear()
            if beat != (now := read("clock")):
                self.sql("UPDATE harmony_machines SET last_contact = ? WHERE id = ?", beat := now, self.id)
            [[cordoned]] = self.sql("SELECT unschedulable FROM harmony_machines WHERE id = ?", self.id)
            busy = set(self.working)
            owned = {task for [task] in self.sql("SELECT id FROM harmony_task WHERE owner_id = ?", self.id)}
            waiting = "SELECT id FROM harmony_task WHERE owner_id IS NULL AND added_by IN (0, ?) LIMIT ?"
            if not cordoned and self.sql(waiting, self.id, room := MAX_PENDING - len(owned)):
                claim = f"UPDATE harmony_task SET owner_id = ? WHERE id IN ({waiting}) RETURNING id"
                owned |= {task for [task] in self.sql(claim, self.id, self.id, room)}
            for task in owned - busy:
                self.working.add(task)
                threading.Thread(target=self.attempt, args=(task,)).start()
            self.wake.wait(0.1)

    def attempt(self, task):
        start, error = read("clock"), ""
        try:
            prove()
        except OSError as failure:
            error = f"{UNAVAILABLE}{failure}"
        with self.lock, self.db:
            self.db.execute(
                "INSERT INTO harmony_task_history "
                "(task_id, name, posted, work_start, work_end, result, err, completed_by_host_and_port) "
                "SELECT id, name, posted_time, ?, ?, ?, ?, ? FROM harmony_task WHERE id = ?",
                (start, read("clock"), not error, error, self.address, task),
            )
            self.db.execute("UPDATE harmony_task SET owner_id = NULL, retries = retries + 1 WHERE id = ?", [task])
            self.db.execute("DELETE FROM harmony_task WHERE id = ? AND (? OR retries >= 3)", [task, not error])
        self.working.remove(task)
        self.wake.set()

    def obey(self, server):
        while True:
            with server.accept()[0] as caller, suppress(OSError):
                flag = caller.recv(20) == b"cordon"
                self.sql("UPDATE harmony_machines SET unschedulable = ? WHERE id = ?", flag, self.id)
                caller.sendall(b"ok")


def place(address):
    host, _, port = address.partition(":")
    return host, int(port)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="version", version=f"curio version {read('version')}")
    parser.add_argument("--repo-path")
    commands = parser.add_subparsers(dest="command", required=True)
    run, cli = commands.add_parser("run"), commands.add_parser("cli")
    for flag in ("--listen", "--name", "--layers"):
        run.add_argument(flag)
    cli.add_argument("--machine", required=True)
    cli.add_argument("verb", choices=["cordon", "uncordon"])
    asked = parser.parse_args()
    if asked.command == "cli":
        if failure := read("cli-fails"):
            sys.exit(failure)
        with socket.create_connection(place(asked.machine)) as node:
            node.sendall(asked.verb.encode())
            sys.exit(node.recv(2) != b"ok")
    with open(ROOT / "runs.jsonl", "a") as runs:
        print(json.dumps(vars(asked) | {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}), file=runs)
    if failure := read("run-fails"):
        sys.exit(failure)
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=shut_down).start())
    server, node = socket.create_server(place(asked.listen)), Node(asked.listen, asked.name, asked.layers)
    print(f"connected with password {os.environ.get('CURIO_DB_PASSWORD')}", flush=True)
    threading.Thread(target=node.obey, args=(server,), daemon=True).start()
    node.run()


def shut_down():
    time.sleep(SHUTDOWN_SECONDS)
    while read("sends-a-message"):
        time.sleep(0.05)
    os._exit(0)


if __name__ == "__main__":
    main()
