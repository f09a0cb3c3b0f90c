"""Curio's web RPC: the only way in which Proofherd ever changes a cluster."""

from typing import Any

import httpx

from curio.database import CurioError
from curio.types import ATTO

PATH = "/api/webrpc/v0"
TIMEOUT = 10.0


class Web:
    """Curio accepts a cordon for any id, even an unknown one, so a caller must read the node again."""

    def __init__(self, url: str, transport: httpx.BaseTransport | None = None) -> None:
        self._url = url.rstrip("/").removesuffix(PATH) + PATH
        self._transport = transport

    def cordon(self, node_id: int) -> None:
        self._call("Cordon", node_id)

    def uncordon(self, node_id: int) -> None:
        self._call("Uncordon", node_id)

    def withdraw_asks(self) -> None:
        asks = self._call("PSListAsks")
        for ask in asks if isinstance(asks, list) else []:
            match ask:
                case {"id": int(ask_id)} | {"ID": int(ask_id)}:
                    self._call("PSAskWithdraw", ask_id)
                case _:
                    raise CurioError("Curio's web RPC listed an ask with no id: withdraw it in Curio's web UI")

    def set_market(self, enabled: bool, wallet: str, ask: int) -> None:
        """`ask` is in attoFIL."""
        whole, part = divmod(ask, ATTO)
        self._call("PSSetMeta", enabled, wallet, f"{whole}.{part:018}".rstrip("0").rstrip("."))

    def addresses(self) -> dict[int, str]:
        """Each node's address, by its id."""
        try:
            return {int(node["ID"]): str(node["Address"]) for node in self._call("ClusterMachines") or []}
        except (TypeError, KeyError, ValueError):
            raise CurioError("Curio's web RPC gave no list of nodes: check CURIO_WEB_URL") from None

    def _call(self, method: str, *params: int | str) -> Any:
        body = {"jsonrpc": "2.0", "id": 1, "method": f"CurioWeb.{method}", "params": params}
        try:
            with httpx.Client(transport=self._transport, timeout=TIMEOUT) as client:
                reply = client.post(self._url, json=body)
            answer = reply.json() if reply.is_success else {"error": f"HTTP {reply.status_code}"}
        except (httpx.HTTPError, ValueError) as error:
            answer = {"error": type(error).__name__}
        if not isinstance(answer, dict) or answer.get("error"):
            cause = " ".join(str(answer.get("error") if isinstance(answer, dict) else answer).split())[:200]
            raise CurioError(f"Curio's web RPC failed on {method} ({cause}): check CURIO_WEB_URL")
        return answer.get("result")
