"""One rental's Curio node, on our host."""

import fcntl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from curio.dsn import SETTINGS
from fleet.nodes.programs import Program, plain_env
from fleet.nodes.relay import Relay
from fleet.nodes.timing import Timing
from fleet.rules.policy import DEDICATED
from fleet.sync.cluster_watch import layer_titles

ASKED_TO_RESTART = 100  # Curio's exit code after a restart request
MOST_LINES = 50  # the most lines of the node's output that are kept at each tick


def node_env() -> dict[str, str]:
    """The node's environment, with each PROOFHERD_NODE_X given as X.

    The database's address defaults to the one that we use. Our login is never passed on.
    """
    given: dict[str, str] = settings.NODE_ENV
    ours = conninfo_to_dict(settings.CURIO_DSN or "")
    host, ports, name = (str(ours.get(key, "")) for key in ("host", "port", "dbname"))
    address = {"host": host, "port": ports.partition(",")[0], "name": name}  # Curio's hosts share one port.
    unset = (key for key in address if address[key] and not any(map(given.get, SETTINGS[key][:2])))
    return {**plain_env(), **{SETTINGS[key][0]: address[key] for key in unset}, **given}


class CurioNode:
    def __init__(self, folder: Path, timing: Timing, address: str, name: str) -> None:
        self._folder, self._timing, self._address, self._name = folder, timing, address, name
        self.run, self.cli = Program("curio", folder, timing, MOST_LINES), Program("curio-cli", folder, timing)
        self.relay: Relay | None = None  # the relay of the node's latest run
        self._asked: bool | None = None
        self.cordoned: bool | None = None  # what our last successful cordon or uncordon set; None if unknown
        self.cordon_failed = False

    @property
    def up(self) -> bool:
        return self.run.running() and not self.run.stopping

    @property
    def failure(self) -> str:
        """Why the node ended by itself, or "" if it did not."""
        ended = self.run.code not in (None, ASKED_TO_RESTART)
        return f"its node exited with code {self.run.code}: {self.run.last_line or 'no output'}" * ended

    def is_left_over(self) -> bool:
        """Whether an earlier run still lives, even one that another run of `nodes` started."""
        with suppress(BlockingIOError), self._locked():
            return False
        return True

    def start(self, on_loss: Callable[[float], None]) -> None:
        flags = ["--listen", self._address, "--name", self._name, "--layers", ",".join(layer_titles(DEDICATED))]
        with self._locked() as lock:
            self.close()
            self.relay = Relay(self._folder, self._timing.greeting, on_loss)
            # The node inherits the relay's listener, so its calls wait instead of failing even if we are killed.
            self._start(self.run, "run", *flags, keeps=[lock, self.relay.listener.fileno()])
        self.cordoned, self.cordon_failed, self._asked = None, False, None

    def cordon(self, wanted: bool) -> None:
        """Cordon or uncordon the node. Call on each tick until `cordoned` equals `wanted`."""
        if self.cli.running():
            if self.cli.age > self._timing.command:
                self.cli.stop()
            return
        if self._asked is not None:
            self.cordon_failed = self._asked and self.cli.code != 0
            self.cordoned, self._asked = self._asked if self.cli.code == 0 else None, None
        if self.cordoned != wanted and self.cli.may_start:
            self._start(self.cli, "cli", "--machine", self._address, "cordon" if wanted else "uncordon")
            self._asked = wanted

    def stop(self) -> None:
        """Tell the node to end. It drops its proofs without using up an attempt. Any thread may call this."""
        self.run.stop()
        self.cli.stop()

    def close(self) -> None:
        """Close the relay. Call only once the node has ended."""
        if self.relay:
            self.relay.close()

    @contextmanager
    def _locked(self) -> Iterator[int]:
        with (self._folder / "node.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield lock.fileno()

    def _start(self, program: Program, *arguments: str, keeps: Sequence[int] = ()) -> None:
        # The logins stay in the environment, where no process list shows them.
        repo = str(self._folder / "repo")
        env = node_env() | {"CURIO_LISTEN": self._address, "CURIO_NODE_NAME": self._name, "CURIO_REPO_PATH": repo}
        program.start(["curio", "--repo-path", repo, *arguments], env, keeps)
