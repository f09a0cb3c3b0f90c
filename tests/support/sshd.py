"""A real sshd of the test's own, on a free loopback port, with its own configuration and keys."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.command import wait_for
from tests.support.loopback import free_port

SSHD = shutil.which("ssh") and shutil.which("sshd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
MISSING = "OpenSSH is missing: run `apt-get install openssh-client openssh-server`"
# Never as root, whose sshd would need /run/sshd, and let the test's key in as root. sshd takes `nobody` for locked.
ACCOUNT = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("daemon")
AS_ACCOUNT = {} if os.geteuid() else {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []}
CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {home}/host_key
AuthorizedKeysFile {home}/authorized_keys
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
ForceCommand /bin/false
PermitOpen 127.0.0.1:{forwards_to}
LogLevel DEBUG1
"""


def descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [pid]
    for each in found:
        found += [child for child, parent in parents.items() if parent == each]
    return found[1:]


class Sshd:
    """It forwards to one port alone. Use it in a `with`."""

    def __init__(self, forwards_to):
        self.home = Path(tempfile.mkdtemp(prefix="proofherd-sshd-"))  # Another user could not enter tmp_path.
        os.chown(self.home, ACCOUNT.pw_uid, -1)
        self.port, self.process = free_port(), None
        (self.home / "config").write_text(CONFIG.format(port=self.port, home=self.home, forwards_to=forwards_to))
        (self.home / "config").chmod(0o644)
        (self.home / "log").touch()
        self.authorize([])
        self.new_host_key()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.home)

    @property
    def log(self):
        return (self.home / "log").read_text()

    def authorize(self, keys):
        (self.home / "authorized_keys").write_text("".join(f"{key}\n" for key in keys))
        (self.home / "authorized_keys").chmod(0o644)

    def new_host_key(self, kind="ed25519"):
        (self.home / "host_key").unlink(missing_ok=True)
        command = ["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", self.home / "host_key"]
        subprocess.run(command, check=True, **AS_ACCOUNT)

    def start(self):
        starts = self.log.count("Server listening")
        with open(self.home / "log", "a") as log:
            command = [SSHD, "-D", "-e", "-f", self.home / "config"]
            self.process = subprocess.Popen(
                command, cwd="/", env={}, stdin=subprocess.DEVNULL, stderr=log, **AS_ACCOUNT
            )
        wait_for(lambda: self.log.count("Server listening") > starts or self.process.poll())
        assert self.process.poll() is None, self.log

    def signal_sessions(self, number):
        for pid in descendants(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self):
        """Cuts every link, and takes no new one."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            self.signal_sessions(signal.SIGKILL)
            self.process.kill()
            self.process.wait()
