"""Settings for tests: nothing comes from the developer's environment, and nothing points beyond loopback."""

import os

from proofherd.config import environment

environment.isolate()
for _name in list(os.environ):
    if _name.startswith("PG") or _name.upper().endswith(("_PROXY", "_API_KEY", "_API_BASE", "_BASE_URL")):
        del os.environ[_name]
os.environ["VAST_URL"] = "http://127.0.0.1:1"

from proofherd.settings import *  # noqa: E402, F403
from proofherd.settings import DATABASES, HOME  # noqa: E402

# A file, so that threads share it. Each xdist process has a home of its own.
DATABASES["default"]["TEST"] = {"NAME": str(HOME / "test.sqlite3")}
DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
RATE_LIMITS = {}  # The counts would carry over from test to test, on clocks that stand still.
WHITENOISE_AUTOREFRESH = True  # Or every test client scans all the static files.
