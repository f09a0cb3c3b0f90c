"""Finds secrets and hides them. It needs no Django, since the settings use it."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

HIDDEN = "[hidden]"
MIN_SECRET_LENGTH = 6  # Hiding a shorter one would mangle ordinary words and numbers.
# Everyone knows these default passwords, and hiding them would mangle ordinary words.
DEFAULTS = ("yugabyte", "postgres", "proofherd", "password")
SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASS|API_INFO|PAVAIL|IMAGE_LOGIN)(_B64|_BASE64)?$")
# The examples in our error messages must not match. The lookahead for an @ keeps a hostile text from being slow.
URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)(?=[^@]{0,512}+@)(\S{1,512})(?=@)")
LABELLED = re.compile(r"""(?i)(\bbearer |(?:api_?key|token|password)=)('[^'\n]*'|"[^"\n]*"|[^\s&"',]+)""")
QUOTED = re.compile(r"""(?i)((?:api_?key|token|password)\\?["']: ?\\?["'])[^"'\\\n]+""")  # as in JSON
OUR_TOKEN = re.compile(r"ph[wt]_[A-Za-z0-9_-]{16,}")
SECRET_URLS = ("PROOFHERD_NOTIFY", "PROOFHERD_PING_URL")
BETWEEN_URLS = re.compile(r"""[\s,;"']+(?=\w+://)""")  # A comma inside a URL stays.
URL_TOKEN = re.compile(r"[\w-]{16,}")
# What workers and nodes are given is secret unless it is known not to be.
WORKER_SECRET = re.compile(
    r"PROOFHERD_(WORKER|NODE)_(?!.*(HOSTS?|HOST_CQL|PORT|NAME|USER|LAYERS|PATH|CACHE|SECONDS|BALANCE|BENCH_C1)$)"
)
PLAIN_VALUE = re.compile(r"[A-Za-z]{,11}|[0-9.]+")  # Hiding "mainnet" or "warning" would mangle notes and prompts.
LOGIN_PASSWORD = re.compile(r"""(?<!\S)(?:-p|--password)[\s=]*("[^"]*"|'[^']*'|\S+)""")  # as `docker login` takes it
KEY_LIKE = re.compile(r"[\w+/-]{16,}")


def urls_in(text: str) -> list[str]:
    return list(dict.fromkeys(url for part in BETWEEN_URLS.split(text) if (url := part.strip(" \t\r\n,;\"'"))))


def secrets_in(env: Mapping[str, str]) -> list[str]:
    found = {value for name, value in env.items() if SECRET_NAME.search(name)}
    found |= {value for name, value in env.items() if WORKER_SECRET.match(name) and not PLAIN_VALUE.fullmatch(value)}
    found |= {word.strip("\"'") for word in LOGIN_PASSWORD.findall(env.get("PROOFHERD_IMAGE_LOGIN", ""))}
    # A part may be printed alone: one line of a key, or an argument of the tunnel's command.
    found |= {part for value in found for part in KEY_LIKE.findall(value) if _is_random(part)}
    passwords = {match[2] for value in env.values() for match in URL_PASSWORD.finditer(value)}
    passwords |= {word for value in env.values() for word in re.findall(r"[?&]password=([^&\s]+)", value)}
    found |= {form for password in passwords for form in (password, unquote(password))}
    # Lotus's API info is `token:/address`, or several of them.
    nodes = (node for name, value in env.items() if name.endswith("API_INFO") for node in value.split(","))
    found |= {node.partition(":/")[0].strip() for node in nodes}
    # A webhook's URL is its password, and an error may quote only its path.
    urls = [url for name in SECRET_URLS for url in urls_in(env.get(name, ""))]
    found |= {secret for url in urls for secret in (url, *URL_TOKEN.findall(url))}
    return sorted(secret for secret in found if len(secret) >= MIN_SECRET_LENGTH and secret not in DEFAULTS)


def _is_random(word: str) -> bool:
    """True if the word looks like a key, rather than a path, a host or the name of an option."""
    return any(len(run) >= 12 and not run.isalpha() for run in re.findall(r"[A-Za-z0-9]+", word))


def hide(text: str, secrets: Iterable[str]) -> str:
    """Hide only what is certainly secret. This suits prose."""
    for secret in sorted(secrets, key=len, reverse=True):
        for form in (secret, quote(secret, safe="", errors="replace"), repr(secret)[1:-1], json.dumps(secret)[1:-1]):
            text = text.replace(form, HIDDEN)
    return OUR_TOKEN.sub(HIDDEN, text)


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Hide the known secrets, and also whatever stands where a secret would, as in a URL or after `password=`."""
    text = hide(text, secrets)
    for place in (URL_PASSWORD, LABELLED, QUOTED):
        text = place.sub(rf"\1{HIDDEN}", text)
    return text
