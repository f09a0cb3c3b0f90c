"""The real manager and keeper, real ssh and sshd, and stand-ins for Vast.ai, Curio and cuzk, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock
from uuid import uuid4

from django.core.handlers.wsgi import WSGIHandler
from django.db import OperationalError, connection
from django.db.backends.utils import CursorWrapper
from django.test import Client

import curio
from fleet.models import Instance, LogLine, Node, NodeHost
from fleet.nodes.keeper import Keeper
from fleet.nodes.timing import Timing
from fleet.sync import worker_reports
from sim.curio_db import SqliteCluster
from sim.simulator import Call
from tests.support.command import MANAGE, PATIENCE_SECONDS, clean_env, wait_for
from tests.support.sshd import ACCOUNT, Sshd
from tests.worker.conftest import Container, is_alive

LAYERS = {
    "base": "",
    "proofherd-dedicated": '[Subsystems]\nEnableUpdateProve = true\n[Cuzk]\nAddress = "unix:cuzk.sock"',
}
QUICK = {"tick": 0.05, "beat": 0.1, "backoff": 0.2, "most_backoff": 0.4, "stagger": 0, "direct_first": 0.3}


class Cluster(SqliteCluster):
    """Curio's tables, and the folder of the stand-in that writes them."""

    def __init__(self, root):
        root.mkdir()
        super().__init__(root / "curio.db")
        self.root = root
        self.create_tables()
        self.executemany("INSERT INTO harmony_config (title, config) VALUES (%s, %s)", LAYERS.items())
        source = Path(__file__).with_name("curio_stand_in.py").read_text()
        self.tell({"curio": f"#!{Path(sys.executable).resolve()} -S\n{source}", "runs.jsonl": ""})
        self.tell({"version": "1.28.1+mainnet+git_0a1b2c3", "megabytes": "1"})
        (root / "curio").chmod(0o755)

    def tell(self, files):
        for name, text in files.items():
            (self.root / "draft").write_text(text)
            (self.root / "draft").replace(self.root / name)

    def add_tasks(self, count, only_for=0):
        """UpdateProve has three attempts, and no wait between them."""
        now = (self.root / "clock").read_text()
        insert = (
            "INSERT INTO harmony_task (name, posted_time, update_time, added_by) VALUES ('UpdateProve', %s, %s, %s)"
        )
        self.executemany(insert, [(now, now, only_for)] * count)

    def column(self, sql):
        return [value for [value] in self.rows(sql)]

    @property
    def proved(self):
        return self.column("SELECT task_id FROM harmony_task_history WHERE result")

    @property
    def failed(self):
        return self.column("SELECT task_id FROM harmony_task_history WHERE NOT result ORDER BY 1")

    @property
    def cordoned(self):
        return self.column("SELECT host_and_port FROM harmony_machines WHERE unschedulable")

    @property
    def runs(self):
        return [json.loads(line) for line in (self.root / "runs.jsonl").read_text().split("\n")[:-1]]

    @property
    def alive(self):
        return [run for run in self.runs if is_alive(run["pid"])]


class Cuzk:
    """The stand-in, run as a supervisor would have left it."""

    def __init__(self, box):
        self.box, self.output = box, box.root / "cuzk.out"
        box.params.mkdir(parents=True)
        (box.params / "porep.params").touch()
        (box.root / "cuzk.toml").write_text(
            f'[daemon]\nlisten = "127.0.0.1:{box.env["CUZK_PORT"]}"\nstatus_listen = "127.0.0.1:0"\n'
            f'[srs]\nparam_cache = "{box.params}"'
        )

    def __enter__(self):
        command = [self.box.programs / "cuzk", "--config", self.box.root / "cuzk.toml"]
        with open(self.output, "w") as output:
            self.process = subprocess.Popen(command, env=self.box.env, stdout=output, start_new_session=True)
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    start, kill = __enter__, __exit__

    @property
    def requests(self):
        return self.output.read_text().count("proving")


class Rented:
    def __init__(self, vast_id, create, sshd):
        self.vast_id, self.create, self.sshd, self.token = vast_id, create, sshd, create["env"]["PROOFHERD_TOKEN"]
        self.url, self.routes, self.keys = create["env"]["PROOFHERD_URL"], [("127.0.0.1", sshd.port)], []

    @property
    def instance(self):
        return Instance.objects.get(vast_id=self.vast_id)

    @property
    def node(self):
        return Node.objects.get(instance__vast_id=self.vast_id)

    def change(self, **fields):
        Instance.objects.filter(vast_id=self.vast_id).update(**fields)


class Rig(ExitStack):
    """The rentals share one container, since a keeper looks for every cuzk on the same port."""

    def __init__(self, herd, root, operator_token):
        super().__init__()
        self.herd, self.sim, self.root, self.token, self.rented = herd, herd.sim, root, operator_token, []
        self.cluster = Cluster(root / "cluster")
        self.callback(self.cluster.close)
        self.box = self.enter_context(Container(root / "rental", bare=True))
        self.options = {"login": ACCOUNT.pw_name, "cuzk_port": int(self.box.env["CUZK_PORT"])}
        self.path = f"{self.cluster.root}:{os.environ['PATH']}"
        herd.outside = replace(herd.outside, curio=curio.Reader(self.cluster.database()), web=None)
        self.keepers = ExitStack()
        self.pass_minutes(0)

    def close(self):
        self.keepers.close()  # First, or they would dial ports that are no longer ours.
        super().close()

    def until(self, condition):
        def check():
            for rented in self.rented:  # Vast.ai's part
                if (keys := list(self.sim.account.contracts[rented.vast_id].ssh_keys)) != rented.keys:
                    rented.sshd.authorize(keys)
                    rented.keys = keys
            return condition()

        def explain():
            lines = LogLine.objects.order_by("-id").values_list("source", "text")[:30]
            return "\n".join(
                map(
                    str,
                    [
                        *Instance.objects.values_list("phase", "shown"),
                        *Node.objects.values(),
                        *NodeHost.objects.values(),
                        *lines,
                    ],
                )
            )

        return wait_for(check, explain)

    def pass_minutes(self, minutes):
        """Then a monitor pass, once all that is alive has shown it."""
        self.sim.advance(minutes=minutes)
        now = self.herd.clock.now()
        self.cluster.tell({"clock": now.isoformat(timespec="microseconds")})
        heard = "SELECT host_and_port FROM harmony_machines WHERE last_contact >= %s"
        self.until(lambda: {(run["listen"],) for run in self.cluster.alive} <= set(self.cluster.rows(heard, [now])))
        self.until(lambda: not NodeHost.objects.filter(seen_at__lt=now).exists())
        self.herd.monitor()

    def keep(self, **timing):
        """Runs a keeper in a thread, and gives it once it has begun."""
        keeper, stop = (
            Keeper(WSGIHandler(), timing=Timing(**QUICK | timing), **self.options),
            threading.Event(),
        )
        thread = threading.Thread(target=keeper.run, args=(stop,))
        thread.start()
        self.keepers.callback(thread.join)
        self.keepers.callback(stop.set)
        self.until(self.has_host)
        return keeper

    def has_host(self):
        return NodeHost.objects.exclude(seen_at=None).exists()

    def home(self, name):
        """Another host's, with the same database."""
        home = self.root / name
        with suppress(FileExistsError):
            home.mkdir()
            (home / "proofherd.sqlite3").symlink_to(connection.settings_dict["NAME"])
        return home

    def command(self, home, timing=QUICK):
        """`proofherd nodes` in a process of its own. Its output goes to the file `log` in its home."""
        variables = {"VAST_API_KEY": self.sim.api_key, "VAST_URL": self.enter_context(self.sim.serve())}
        env = clean_env(self.home(home), PATH=self.path, DJANGO_SETTINGS_MODULE="proofherd.settings", **variables)
        command = [sys.executable, "-m", "tests.fleet.nodes.command", json.dumps(self.options | {"timing": timing})]
        command.append(self.cluster.root / "clock")
        with open(self.root / home / "log", "a") as log:
            process = subprocess.Popen(command, cwd=Path(MANAGE).parent, env=env, stdout=log, stderr=log)
        self.keepers.callback(process.wait, PATIENCE_SECONDS)
        self.keepers.callback(process.terminate)
        return process

    def rent(self):
        """Through the operator's API. Its row points at our own sshd before the instance runs."""
        sshd = self.enter_context(Sshd(self.options["cuzk_port"]))
        operator = Client(headers={"Authorization": f"Bearer {self.token}", "Host": "127.0.0.1"})
        offer = self.sim.offer_id(len(self.rented) + 1)
        with mock.patch("fleet.models.instances.uuid4", self._uuid_with_a_free_port):
            reply = operator.post("/api/deploy", {"offer_id": offer}, content_type="application/json", secure=True)
        assert reply.status_code == 200, reply.content
        vast_id = reply.json()["instance_id"]
        self.sim.account.contracts[vast_id].ssh_at = ("127.0.0.1", sshd.port)
        self.rented.append(rented := Rented(vast_id, self.sim.calls_to(Call.CREATE)[-1].body, sshd))
        assert rented.instance.shown.status != "running"
        rented.change(shown=replace(rented.instance.shown, ssh_routes=rented.routes))
        return rented

    def rent_and_boot(self, count=1):
        """With cuzk running as a supervisor would leave it, but without the time that one takes."""
        self.cuzk = self.enter_context(Cuzk(self.box))
        rented = [self.rent() for _ in range(count)]
        return self.boot(rented)

    def boot(self, rented):
        while any(each.instance.shown.status != "running" for each in rented):
            self.pass_minutes(4)
        return rented

    def pass_benchmark(self, rented):
        assert worker_reports.bench_done(rented.instance.pk, 85, self.herd.clock.now())
        return rented

    def benchmarked(self, count=1):
        return [self.pass_benchmark(rented) for rented in self.rent_and_boot(count)]

    def two_beats(self, keeper):
        """So that it has had a whole tick in which to do what it should not."""
        beats = keeper._beats
        self.until(lambda: keeper._beats >= beats + 2)

    @contextmanager
    def outage(self):
        """Of our database, for every thread but this one."""
        ours, execute = threading.current_thread(), CursorWrapper.execute

        def refuse(*arguments):
            if threading.current_thread() is not ours:
                raise OperationalError("the database is down")
            return execute(*arguments)

        with mock.patch.object(CursorWrapper, "execute", refuse):
            yield

    def running(self, count=1):
        """Waits until so many nodes have registered, and their keepers have said so."""
        self.until(lambda: len(self.cluster.alive) == Node.objects.filter(running=True).count() == count)
        self.until(lambda: len(self.cluster.column("SELECT id FROM harmony_machine_details")) >= count)

    def _uuid_with_a_free_port(self):
        """A rental's port for reports follows from its uuid. It is claimed as `free_port` claims one."""
        while True:
            port = Instance(uuid=str(uuid := uuid4())).report_port
            with suppress(OSError):
                self.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
                return uuid
