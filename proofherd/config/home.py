"""The home: a private folder for the SQLite file, the secret key and the summary."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def prepare(home: Path) -> str:
    """Create the home if it is new, and return its secret key."""
    path = home / "secret_key"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if set(os.listdir(home)) <= {".env"} and home.stat().st_uid == os.getuid():
            # Only a folder that was made for us is made private. One with other uses keeps its permissions.
            home.chmod(0o700)
        # Making the draft also proves that the home is writable.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft:
            if not path.exists():
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.fsync(draft.fileno())
                # A link appears whole or not at all, and only the first of several processes gets to make it.
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        key = path.read_text(errors="replace").strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {home} as the home: {error.strerror}. Set PROOFHERD_HOME to a folder that you can write to."
        ) from None
    if not key:
        raise ImproperlyConfigured(f"{path} is empty. Delete it to get a new key; everyone then logs in again.")
    return key
