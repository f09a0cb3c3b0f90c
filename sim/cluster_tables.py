"""Writes the simulated cluster to Curio's tables, and serves Curio's web RPC from it."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sim.cluster import Cluster, HistoryRow
from sim.curio_db import ClusterDb
from sim.market_tables import MarketTables
from sim.wire import Reply, Request

Rows = dict[Any, tuple[Any, ...]]  # by the first column
RPC_PATH = "/api/webrpc/v0"
MARKET_CALLS = tuple(f"CurioWeb.PS{name}" for name in ("GetMeta", "SetMeta", "ListAsks", "AskWithdraw"))

# The tables are listed with parents before their children.
MIRRORED = {
    "harmony_machines": "id last_contact host_and_port cpu ram gpu",
    "harmony_machine_details": "machine_id id tasks layers startup_time miners machine_name version",
    "harmony_task": "id name posted_time update_time owner_id added_by retries",
    "proofshare_queue": "service_id obtained_at request_cid compute_task_id compute_done submit_done",
    "sectors_sdr_pipeline": "sector_number sp_id task_id_porep after_precommit_msg_success",
    "storage_path": "storage_id urls",
    "sector_location": "storage_id miner_id sector_num",
    "sector_path_url_liveness": "storage_id url last_checked last_live last_dead",
}
HISTORY = "id task_id name posted work_start work_end result err completed_by_host_and_port"


class ClusterTables:
    def __init__(self, cluster: Cluster, db: ClusterDb, start: datetime) -> None:
        self.cluster, self.db, self.start = cluster, db, start
        self._written: dict[str, Rows] = {table: {} for table in MIRRORED}
        db.create_tables()
        self.db.insert("harmony_config", "title config", list(cluster.layers.items()))
        self.market = MarketTables(cluster, db, self._at)

    def _at(self, minutes: float) -> datetime:
        return self.start + timedelta(minutes=minutes)

    def read_switches(self) -> None:
        if self.cluster.settings.market:
            self.market.read_meta()
        cordoned = {row[0] for row in self.db.rows("SELECT id FROM harmony_machines WHERE unschedulable", ())}
        for node in self.cluster.nodes.values():
            node.cordoned = node.id in cordoned

    def write(self) -> None:
        now = self.cluster.world.now
        due = [row for row in self.cluster.unwritten if row.due <= now]
        wanted = self._wanted()
        if not (due or self.market.behind) and wanted == self._written:
            return
        with self.db.transaction():
            for table, rows in wanted.items():
                self._upsert(table, rows)
            for table, rows in reversed(wanted.items()):
                if gone := [(key,) for key in self._written[table].keys() - rows.keys()]:
                    self.db.executemany(f"DELETE FROM {table} WHERE {MIRRORED[table].split()[0]} = %s", gone)
            self.db.insert("harmony_task_history", HISTORY, [self._history(row) for row in due])
            if self.market.behind:
                self.market.write()
        self._written = wanted
        self.cluster.unwritten = [row for row in self.cluster.unwritten if row.due > now]

    def _wanted(self) -> dict[str, Rows]:
        cluster, at = self.cluster, self._at
        nodes, version = cluster.nodes.values(), cluster.settings.version
        kinds, storage = {True: f"{cluster.proof},SendMessage", False: "SendMessage"}, cluster.storage
        return {
            "harmony_machines": {n.id: (at(n.last_contact), n.address, 32, 240 << 30, 1.0) for n in nodes},
            "harmony_machine_details": {
                n.id: (n.id, kinds[n.proves], "base,snark", at(n.started + n.skew), "f01000", n.name, version)
                for n in nodes
            },
            "harmony_task": {
                t.id: (t.name, posted := at(t.posted), posted, t.owner and t.owner.id, 1, t.retries)
                for t in cluster.proofs + cluster.others
            },
            "proofshare_queue": self.market.unsubmitted() if cluster.settings.market else {},
            "sectors_sdr_pipeline": {id: (1000, id, True) for id in cluster.stuck},
            "storage_path": {id: (url,) for id, url in storage.urls.items()},
            "sector_location": dict.fromkeys(storage.urls, (1000, 1)),
            "sector_path_url_liveness": {
                id: (storage.urls[id], *(None if m is None else at(m) for m in (seen.checked, seen.live, seen.dead)))
                for id, seen in storage.liveness.items()
            },
        }

    def _history(self, row: HistoryRow) -> tuple[Any, ...]:
        times = map(self._at, (row.task.posted, row.start, row.end))
        return (row.id, row.task.id, row.task.name, *times, not row.error, row.error, row.address)

    def _upsert(self, table: str, rows: Rows) -> None:
        written, (key, *columns) = self._written[table], MIRRORED[table].split()
        self.db.insert(table, MIRRORED[table], [(id, *row) for id, row in rows.items() if id not in written])
        if changed := [(*row, id) for id, row in rows.items() if written.get(id, row) != row]:
            assignments = ", ".join(f"{column} = %s" for column in columns)
            self.db.executemany(f"UPDATE {table} SET {assignments} WHERE {key} = %s", changed)

    def rpc(self, request: Request) -> Reply:
        body = request.json()
        if body is None or request.method != "POST":
            return Reply({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "parse error"}}, 400)
        envelope = {"jsonrpc": "2.0", "id": body.get("id")}
        wrong_params = Reply(envelope | {"error": {"code": -32602, "message": "wrong params"}}, 500)
        match body.get("method"), body.get("params") or []:
            case ("CurioWeb.Cordon" | "CurioWeb.Uncordon") as method, [int(id)]:
                flag = method == "CurioWeb.Cordon"
                self.db.execute("UPDATE harmony_machines SET unschedulable = %s WHERE id = %s", (flag, id))
                return Reply(envelope | {"result": None})
            case "CurioWeb.ClusterMachines", []:
                return Reply(envelope | {"result": self._machines()})
            case str(method), params if method in MARKET_CALLS:
                with suppress(ValueError):
                    return Reply(envelope | {"result": self.market.call(method.removeprefix("CurioWeb."), params)})
                return wrong_params
            case (("CurioWeb.Cordon" | "CurioWeb.Uncordon" | "CurioWeb.ClusterMachines"), _):
                return wrong_params
        return Reply(envelope | {"error": {"code": -32601, "message": "method not found"}}, 500)

    def _machines(self) -> list[dict[str, Any]]:
        owned = Counter(task.owner for task in self.cluster.proofs + self.cluster.others)
        return [
            {"ID": n.id, "Address": n.address, "Name": n.name, "Unschedulable": n.cordoned, "Restarting": False}
            | {"RunningTasks": owned[n] if n.cordoned else 0}
            for n in self.cluster.nodes.values()
        ]
