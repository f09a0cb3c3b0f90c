"""One rental's SSH link. It carries cuzk's socket to us, and the supervisor's reports back, and nothing else."""

import subprocess
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from fleet.nodes.programs import MOST_FILE_BYTES, Program, plain_env
from fleet.nodes.sockets import LINK_SOCKET
from fleet.nodes.timing import Timing
from fleet.rules.state import Link

KEY, PINNED = "id_ed25519", "known_hosts"
OTHER_HOST_KEY = "Host key verification failed"
# Caps on ssh's files and memory. The rental controls how many connections ssh opens, each with megabytes of buffer, and
# how much ssh writes to its log.
LIMITS = f"ulimit -n 64; ulimit -v {512 * 1024}; ulimit -c 0; ulimit -f {2 * MOST_FILE_BYTES // 512}"
OPTIONS = {
    # At a higher level, ssh prints the rental's banner, and a line for each try at a cuzk that is not up yet.
    "LogLevel": "ERROR",
    "BatchMode": "yes",
    "IdentitiesOnly": "yes",
    "IdentityAgent": "none",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    # The rental's host key is pinned at first sight, under a name that outlasts a change of address.
    "UserKnownHostsFile": f"./{PINNED}",
    "GlobalKnownHostsFile": "/dev/null",
    "HostKeyAlias": "rental",
    "UpdateHostKeys": "no",
    "ExitOnForwardFailure": "yes",
    "StreamLocalBindUnlink": "yes",
    "ConnectTimeout": "20",
    "ServerAliveInterval": "10",
    "ServerAliveCountMax": "3",
    "Compression": "no",  # Compression makes a proof's request ten times slower.
    "Ciphers": "^aes128-gcm@openssh.com",  # the cheapest, where the CPU has AES
}


class SshLink:
    """Runs ssh for one rental. Paths are relative to its folder, since a socket's path must be short."""

    def __init__(
        self, folder: Path, timing: Timing, login: str, *, cuzk_port: int, report_port: int, our_port: int
    ) -> None:
        self.ssh, self._folder, self._timing = Program("ssh", folder, timing), folder, timing
        self._forwards = ["-L", f"./{LINK_SOCKET}:127.0.0.1:{cuzk_port}"]
        self._forwards += ["-R", f"127.0.0.1:{report_port}:127.0.0.1:{our_port}"]
        self._login, self._turns, self._logged_in = login, count(), False
        self._down_since: float | None = None
        self.state = Link.DOWN

    def public_key(self) -> str:
        """This rental's public key, which is made on first use. Raises OSError and SubprocessError."""
        public = self._folder / f"{KEY}.pub"
        if not public.exists():
            (self._folder / KEY).unlink(missing_ok=True)
            command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "proofherd", "-f", KEY]
            subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return public.read_text().strip()

    def look(self) -> None:
        """Update `state`. The link is up once two looks in a row find the socket that ssh makes when it has logged in.

        One look is not enough, since ssh ends just afterwards if the rental refuses the other forward.
        """
        logged_in = self.ssh.running() and not self.ssh.stopping and (self._folder / LINK_SOCKET).exists()
        if logged_in and self._logged_in:
            self.state, self._down_since = Link.UP, None
        elif self.state == Link.UP or self.ssh.code is not None:
            self.state = Link.IMPOSTOR if self.ssh.last_line.startswith(OTHER_HOST_KEY) else Link.DOWN
        self._logged_in = logged_in

    def dial(self, routes: Sequence[tuple[str, int]]) -> None:
        """Start ssh, unless it is running or waiting after a failure. The first route is the preferred one."""
        if not self.ssh.may_start:
            return
        self._down_since, self._logged_in = self._down_since or time.monotonic(), False
        patient = time.monotonic() - self._down_since < self._timing.direct_first
        host, port = routes[0 if patient else next(self._turns) % len(routes)]
        # Once a key is pinned, checking is strict: an older ssh would accept a key of another type as a new host's.
        checking = {"StrictHostKeyChecking": "yes" if self._is_pinned() else "accept-new"}
        options = [word for name, value in (OPTIONS | checking).items() for word in ("-o", f"{name}={value}")]
        (self._folder / LINK_SOCKET).unlink(missing_ok=True)
        # The operator's own configuration is not read: it could forward an agent, or more ports.
        command = ["ssh", "-N", "-F", "/dev/null", "-i", KEY, *options, *self._forwards, "-p", str(port)]
        self.ssh.start([*command, f"{self._login}@{host}"], plain_env(), limits=LIMITS)

    def hang_up(self) -> None:
        self.ssh.stop()
        self.state, self._down_since = Link.DOWN, None

    def _is_pinned(self) -> bool:
        return (pinned := self._folder / PINNED).exists() and pinned.stat().st_size > 0
