"""The layer and the grants that an operator must apply, ready to copy. They hold no secret."""

import shlex
from collections.abc import Mapping

from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from curio.database import SCHEMA
from curio.dsn import SETTINGS
from curio.layers import POST_SWITCHES, SWITCHES
from fleet.nodes.curio_node import node_env
from fleet.rules.cluster import CUZK_ADDRESSES, DEFAULT_LAYERS
from fleet.rules.policy import COLOCATED, DEDICATED, Policy
from fleet.sync.cluster_watch import layer_titles
from proofherd.config.parsing import NODE_PREFIX, WORKER_PREFIX

PREFIXES = {COLOCATED: WORKER_PREFIX, DEDICATED: NODE_PREFIX}
PLACEHOLDER = "PASSWORD_HERE"
READER, WRITERS = "proofherd", {COLOCATED: "proofherd_worker", DEDICATED: "proofherd_node"}
ADMINISTRATORS = ("yugabyte", "postgres", "curio")
# The cluster's own nodes probably load these layers, so ours must not replace one.
OTHERS_LAYERS = ("base", DEFAULT_LAYERS[COLOCATED], "gui", "post", "seal", "seal-snark")
WRITES = ("SELECT", "INSERT", "UPDATE", "DELETE")


def given(env: Mapping[str, str], key: str) -> str:
    """A database setting, under either of Curio's names for it."""
    return next(filter(None, map(env.get, SETTINGS[key][:2])), "")


def cuzk_address(layout: str) -> str:
    return CUZK_ADDRESSES[0] if layout == DEDICATED else f"127.0.0.1:{settings.WORKER_ENV.get('CUZK_PORT') or 9820}"


def layer(policy: Policy) -> str:
    """The command that sets our layer. It states every switch, since one left out keeps its value from `base`."""
    title, layout = layer_titles(policy.layout)[-1], policy.layout
    lines = ["# Run this where curio reaches its database. It replaces any layer of that name."]
    if title in OTHERS_LAYERS:
        title = f"proofherd-{layout}"
        lines.append(f"# Then set {PREFIXES[layout]}CURIO_LAYERS={title}, since your own nodes may use the other.")
    switches = {switch: task in policy.tasks for task, switch in SWITCHES.items()} | dict.fromkeys(POST_SWITCHES, False)
    lines += [f"curio config set --title {shlex.quote(title)} <<'EOF'", "[Subsystems]"]
    lines += [f"{switch} = {str(on).lower()}" for switch, on in switches.items()]
    return "\n".join([*lines, "[Cuzk]", f'Address = "{cuzk_address(layout)}"', "EOF"])


def reader(policy: Policy) -> str:
    user = _ours("user")
    role = _quoted(READER if user in ("", *ADMINISTRATORS, given(_env(policy.layout), "user")) else user)
    grants = [f"GRANT USAGE ON SCHEMA {SCHEMA} TO {role};", *_on_all("TABLES", "SELECT", role)]
    return _login(role, "Proofherd's own login, for CURIO_DB_URL. It can only read.", grants)


def writer(policy: Policy) -> str:
    env, layout = _env(policy.layout), policy.layout
    user = given(env, "user")
    role = _quoted(WRITERS[layout] if user in ("", *ADMINISTRATORS, _ours("user")) else user)
    database = _quoted(given(env, "name") or _ours("dbname") or SETTINGS["name"][2])
    grants = [
        f"GRANT CREATE ON DATABASE {database} TO {role};",
        f"GRANT USAGE, CREATE ON SCHEMA {SCHEMA} TO {role};",
        *_on_all("TABLES", ", ".join(WRITES), role),
        *_on_all("SEQUENCES", "USAGE", role),
    ]
    prefix = f"{PREFIXES[layout]}CURIO_DB_"
    return _login(role, f"The nodes' login, for {prefix}USER and {prefix}PASSWORD.", grants)


def _login(role: str, purpose: str, grants: list[str]) -> str:
    lines = [
        f"-- {purpose}",
        f"-- Replace {PLACEHOLDER}, and run this in Curio's database as the user that Curio runs as.",
        f"DO $make$ BEGIN CREATE ROLE {role} LOGIN PASSWORD '{PLACEHOLDER}';",
        "  EXCEPTION WHEN duplicate_object THEN NULL; END $make$;",
    ]
    return "\n".join(lines + grants)


def _on_all(kind: str, rights: str, role: str) -> list[str]:
    """Grants on all tables or sequences, including those that an upgrade of Curio adds later."""
    return [
        f"GRANT {rights} ON ALL {kind} IN SCHEMA {SCHEMA} TO {role};",
        f"ALTER DEFAULT PRIVILEGES IN SCHEMA {SCHEMA} GRANT {rights} ON {kind} TO {role};",
    ]


def _env(layout: str) -> Mapping[str, str]:
    return node_env() if layout == DEDICATED else settings.WORKER_ENV


def _ours(key: str) -> str:
    return str(conninfo_to_dict(settings.CURIO_DSN or "").get(key, ""))


def _quoted(name: str) -> str:
    """Quotes a name for SQL. Every name is quoted, since a plain word may be a keyword."""
    return '"' + name.replace('"', '""') + '"'
