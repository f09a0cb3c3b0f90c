"""Where settings come from: the variables of the process, then a .env file."""

import atexit
import codecs
import io
import os
import shutil
import string
import tempfile
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from dotenv.parser import parse_stream

from proofherd.config.parsing import NODE_PREFIX, WORKER_PREFIX

DEFAULT_HOME = "~/.proofherd"
MAX_ENV_FILE_BYTES = 1_000_000
OUR_PREFIXES = ("PROOFHERD_", "CURIO_", "VAST_", "CELERY_", "DATABASE_URL", "REDIS_URL")
BLANKS = string.whitespace + "\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
QUOTES = ('""', "''", "“”", "‘’")
MODEL_VARIABLES = tuple(f"PROOFHERD_MODEL{end}" for end in ("", "_KEY", "_URL", "_WINDOW", "_TIMEOUT"))
# The variables that we read. These three are read outside the settings, and `Variables.get` adds the rest.
_asked = {"PROOFHERD_HOME", "PROOFHERD_ENV_FILE", "PROOFHERD_DEMO"}


class Variables(dict[str, str]):
    def get(self, name: str, default: Any = None, /) -> Any:
        _asked.add(name)
        return super().get(name, default)


def clean(value: str) -> str:
    """Drop the white space and quotes that pasting, Docker's --env-file and Windows leave around a value."""
    value = value.strip(BLANKS)
    if len(value) >= 2 and value[0] + value[-1] in QUOTES and not _quotes_two_words(value):
        return value[1:-1].strip(BLANKS)
    return value


def _quotes_two_words(value: str) -> bool:
    """Whether the outer quotes belong to two different words, as in: "/opt/my tunnel" --to "gateway"."""
    return f"{value[-1]} " in value[1:-1] and f" {value[0]}" in value[1:-1]


def unknown() -> list[str]:
    ours = {name for name in os.environ if name.startswith("PROOFHERD_")} - _asked
    return sorted(name for name in ours if not name.startswith((WORKER_PREFIX, NODE_PREFIX)))


def home() -> Path:
    return Path(os.path.expanduser(clean(os.environ.get("PROOFHERD_HOME", "")) or DEFAULT_HOME)).absolute()


def load() -> dict[str, str]:
    """Every variable, cleaned. The file's are also put in os.environ, where litellm looks for a provider's settings."""
    named = clean(os.environ.get("PROOFHERD_ENV_FILE", ""))
    path = Path(os.path.expanduser(named)) if named else home() / ".env"
    if named or os.path.exists(path):
        for name, value in read_file(path).items():
            # A relative home is resolved against the file, or each working folder would get a database of its own.
            if name == "PROOFHERD_HOME" and clean(value):
                value = str(path.absolute().parent / os.path.expanduser(clean(value)))
            try:
                os.environ.setdefault(name, value)
            except UnicodeEncodeError:
                raise ImproperlyConfigured(f"{name} in {path} needs a UTF-8 locale. Set LC_ALL=C.UTF-8.") from None
    env = Variables({name: clean(value) for name, value in os.environ.items()})
    os.environ.update({name: value for name, value in env.items() if name.endswith(("_API_KEY", "_API_BASE"))})
    return env


def read_file(path: Path) -> dict[str, str]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_ENV_FILE_BYTES + 1)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read the settings file {path}: {error.strerror}.") from None
    if len(raw) > MAX_ENV_FILE_BYTES:
        raise ImproperlyConfigured(f"The settings file {path} is over the limit of {MAX_ENV_FILE_BYTES:,} bytes.")
    values = {}
    for line in parse_stream(io.StringIO(_decode(raw), newline=None)):
        if line.error or (line.key and (line.value is None or "=" in line.key)) or "\0" in line.original.string:
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise ImproperlyConfigured(f"Line {number} of {path} is not NAME=value. Check its quotes.")
        if line.key and line.value is not None:
            values[line.key] = line.value
    return values


def _decode(raw: bytes) -> str:
    """Notepad adds a byte order mark or saves as ANSI, and PowerShell writes UTF-16."""
    try:
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def isolate(keep: tuple[str, ...] = ()) -> None:
    """Cut this process and its children off from the operator's settings, and give it a home that goes at exit."""
    for name in list(os.environ):
        if name.startswith(OUR_PREFIXES) and name not in keep:
            del os.environ[name]
    scratch = tempfile.mkdtemp(prefix="proofherd-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ["PROOFHERD_HOME"] = scratch
    # Without this, litellm loads whichever .env it finds above its own folder.
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
