"""Checks that this host reaches Cassandra and Lotus, as a dedicated node must."""

import re
import socket
from functools import partial

import httpx

from curio import survey
from fleet.clients import connect
from fleet.nodes.curio_node import node_env
from fleet.rules.policy import DEDICATED
from fleet.sync.cluster_watch import layer_titles
from proofherd.config.parsing import NODE_PREFIX
from proofherd.doctor import probes
from proofherd.doctor.findings import Result, Status, named
from proofherd.doctor.scripts import given

CASSANDRA_PORT = "9042"
API_INFO = re.compile(r"(?:(?P<token>[^:/]+):)??(?P<address>/(?!/).*|(?:ws|http)s?://.*)")
MULTIADDR = re.compile(r"/(?:ip[46]|dns[46]?)/(?P<host>[^/]+)/tcp/(?P<port>\d+)(?P<rest>/.*)?")
SILENT = "does not answer"
CANNOT_SIGN, STRANGE = "says that the token cannot sign", "does not answer as Lotus does"


def cassandra() -> Result:
    env = node_env()
    listed = env.get("CURIO_DB_HOST_CQL") or given(env, "host")
    hosts, port = re.findall(r"[^,\s]+", listed), env.get("CURIO_DB_CASSANDRA_PORT") or CASSANDRA_PORT
    mend = (
        f"Open the port to this host, or set {NODE_PREFIX}CURIO_DB_HOST_CQL and {NODE_PREFIX}CURIO_DB_CASSANDRA_PORT."
    )
    if not hosts:
        return Status.SKIPPED, "The database has no address that the nodes can use."
    found = probes.each(partial(_connect, port), hosts)
    if dead := [host for host in hosts if found.get(host, SILENT)]:
        status = Status.WARNING if len(dead) < len(hosts) else Status.FAILED
        return status, f"Port {port} of {named(dead)} {SILENT}, and a node needs it to start. {mend}"
    return Status.OK, f"Port {port} of {named(hosts)} takes a connection."


def _connect(port: str, host: str) -> str:
    try:
        socket.create_connection((host, int(port)), probes.EACH_SECONDS).close()
    except (OSError, ValueError, OverflowError):
        return SILENT
    return ""


def lotus() -> Result:
    setting = f"{NODE_PREFIX}FULLNODE_API_INFO"
    mend = f"Set {setting} to TOKEN:/ip4/ADDRESS/tcp/1234/http, with a token that can sign."
    if not (infos := re.findall(r"[^,\s]+", node_env().get("FULLNODE_API_INFO", "")) or _in_layers()):
        return Status.FAILED, f"Neither the settings nor the nodes' layers say where it is. {mend}"
    apis = [_api(info) for info in infos]
    if not all(address for address, _ in apis):
        return Status.FAILED, f"Its address cannot be read. {mend}"
    with probes.client() as client:
        found = probes.each(partial(_ask, client), apis)
    faults = {api: found.get(api, SILENT) for api in apis}
    if any(faults.values()):
        status = Status.WARNING if {"", CANNOT_SIGN, STRANGE} & set(faults.values()) else Status.FAILED
        return status, " ".join([*(f"{address} {fault}." for (address, _), fault in faults.items() if fault), mend])
    return Status.OK, f"{named(address for address, _ in apis)} answers, and says that the token can sign."


def _in_layers() -> list[str]:
    """Lotus's addresses in the nodes' layers. `curio.layers` leaves them out, since they hold tokens."""
    stack = survey.layers(connect().curio.database, ["base", *layer_titles(DEDICATED)]).values()
    infos = {key: value for layer in stack for key, value in layer.items()}.get("apis.chainapiinfo")
    return [str(info) for info in infos] if isinstance(infos, list) else []


def _api(info: str) -> tuple[str, str]:
    """The origin and the token of one Lotus address. The origin is empty if it cannot be read."""
    if not (parts := API_INFO.fullmatch(info)):
        return "", ""
    address = re.sub("^ws", "http", parts["address"])
    if multi := MULTIADDR.fullmatch(address):
        host = f"[{multi['host']}]" if ":" in multi["host"] else multi["host"]
        secure = re.search("/(https|wss|tls)", multi["rest"] or "")
        address = f"{'https' if secure else 'http'}://{host}:{multi['port']}"
    return probes.origin(address), parts["token"] or ""


def _ask(client: httpx.Client, api: tuple[str, str]) -> str:
    """What is wrong with this Lotus API, or "". Its reply is never quoted, since it may repeat the token."""
    address, token = api
    call = {"jsonrpc": "2.0", "id": 1, "method": "Filecoin.AuthVerify", "params": [token]}
    try:
        reply = client.post(
            f"{address}/rpc/v1", json=call, headers={"Authorization": f"Bearer {token}"} if token else {}
        )
    except probes.BAD_REQUEST:
        return SILENT
    if reply.status_code in (401, 403):
        return "refuses the token"
    try:
        return "" if token and "sign" in reply.json()["result"] else CANNOT_SIGN
    except (ValueError, LookupError, TypeError):
        return STRANGE
