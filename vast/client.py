"""The calls that Proofherd makes to Vast.ai. Each returns typed objects or raises a VastError."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

import httpx

from vast import fields, rows
from vast.budget import BURST_ROWS, Budget, midnight
from vast.clock import Clock, SystemClock
from vast.errors import InstanceGone, QuotaExceeded, Unclear, VastError
from vast.query import Query
from vast.session import Session
from vast.types import Charge, Instance, Offer, TopUp

T = TypeVar("T")

TIMEOUT = 30.0
DEFAULT_FILTERS = ("verified=true", "external=false", "rentable=true", "rented=false")
MAX_SEARCH_ROWS = BURST_ROWS
# Where Vast.ai's sources disagree on a limit, this is the lowest.
SIZE_LIMITS = {"image": 1024, "label": 256, "onstart": 4048, "env": 32768}
MIN_DISK_GB = 8
RUNTYPE = "ssh_direc ssh_proxy"  # Vast.ai's own spelling
PAGE_ROWS, MAX_PAGES = 25, 100
LIST_PATH = "/api/v1/instances/"


class Client:
    def __init__(
        self,
        api_key: str,
        url: str,
        *,
        clock: Clock | None = None,
        budget: Budget | None = None,
        transport: httpx.BaseTransport | None = None,
        timeout: float = TIMEOUT,
        secrets: Iterable[str] = (),  # to keep out of errors, besides the key
    ) -> None:
        self._clock = clock or SystemClock()
        self.budget = budget or Budget()
        self._session = Session(api_key, url, self._clock, transport, timeout, secrets)

    def close(self) -> None:
        self._session.close()

    def search(
        self, query: Query, *, disk_gb: float, limit: int = 64, order: str = "dph", urgent: bool = False
    ) -> list[Offer]:
        """Matching on-demand offers, priced with `disk_gb`. `order` reads like `dph,total_flops-`."""
        found = self.sample(query, disk_gb=disk_gb, limit=limit, order=order, urgent=urgent)
        query = with_defaults(query)
        offers: dict[int, Offer] = {}
        for row in found:
            with suppress(ValueError):
                offer = rows.parse_offer(row)
                space = fields.read(offer, "disk_space")
                if query.matches(offer) and not (isinstance(space, float) and space < disk_gb):
                    offers.setdefault(offer.id, offer)
        return _sorted(offers.values(), _order(order))[:limit]

    def sample(
        self, query: Query, *, disk_gb: float, limit: int, order: str = "dph", urgent: bool = False
    ) -> list[Any]:
        """A search's rows as Vast.ai sends them, unchecked."""
        if not 1 <= limit <= MAX_SEARCH_ROWS:
            raise VastError(f"A search can ask for 1 to {MAX_SEARCH_ROWS:,} offers, not {limit}.")
        controls = {"type": "on-demand", "order": _order(order), "limit": limit, "allocated_storage": disk_gb}
        body = {**with_defaults(query).filters, **controls}
        if "id" in body:  # Vast.ai finds nothing for a filter on `id`.
            body["ask_contract_id"] = body.pop("id")
        self._session.check_settings()
        self.budget.take(limit, self._clock.now(), urgent=urgent)
        reply = self._session.retrying("search", "POST", "/api/v0/bundles/", json=body)
        if not reply.ok:
            error = self._session.error("search offers", reply)
            if reply.refused:
                self.budget.adjust(-limit, self._clock.now())
            if isinstance(error, QuotaExceeded):
                self.budget.block(error.retry_at, self._clock.now())
            raise error
        found = reply.get("offers")
        if not isinstance(found, list):
            raise VastError("Could not search offers: the reply has no list of offers.")
        if len(found) > limit:
            self.budget.adjust(len(found) - limit, self._clock.now())
        return found

    def create(
        self,
        offer_id: int,
        *,
        image: str,
        label: str,
        disk_gb: float,
        env: Mapping[str, str],
        onstart: str,
        image_login: str = "",
    ) -> int:
        """Rent an offer and return the instance id. There is one attempt, because a second could rent twice."""
        doing = f"rent offer {offer_id}"
        sized = {"image": image, "label": label, "onstart": onstart, "env": json.dumps(dict(env))}
        _check_create(doing, sized, disk_gb)
        body = {**sized, "env": dict(env), "disk": disk_gb, "client_id": "me", "runtype": RUNTYPE}
        body |= {"image_login": image_login} if image_login else {}
        path, secrets = f"/api/v0/asks/{offer_id:d}/", [*env.values(), image_login]
        reply = self._session.send("create", "PUT", path, json={**body, "cancel_unavail": True})
        instance_id = rows.identifier(reply.get("new_contract"))
        if reply.ok and reply.get("success") is True and instance_id:
            return instance_id
        if reply.refused and not instance_id:
            raise self._session.error(doing, reply, secrets)
        detail = self._session.describe(reply, secrets)
        raise Unclear(f"Offer {offer_id} may have been rented: Vast.ai gave no clear answer ({detail}).", instance_id)

    def instances(self, *, page_rows: int = PAGE_ROWS) -> list[Instance]:
        """Every instance on the account. Raises VastError if the listing may be incomplete."""
        params = {"limit": page_rows, "order_by": json.dumps([{"col": "id", "dir": "asc"}])}
        for _ in range(2):  # Try twice, since an instance that leaves between two pages upsets the count.
            found, total = self._pages("list instances", "list", LIST_PATH, params, "instances", "total_instances")
            by_id = {instance.id: instance for instance in _parsed("list instances", self._instance, found)}
            if len(by_id) >= total:
                return list(by_id.values())
        raise VastError(f"Could not list instances: Vast.ai counts {total} but sent {len(by_id)}.")

    def _instance(self, row: object) -> Instance:
        return rows.parse_instance(row, self._clock.now())

    def count_instances(self) -> int | None:
        """The number of instances that Vast.ai states on a page of one row, or None if it states none."""
        reply = self._session.call("count instances", "list", "GET", LIST_PATH, params={"limit": 1})
        total = rows.number(reply.get("total_instances"))
        return None if total is None else int(total)

    def show(self, instance_id: int) -> Instance | None:
        """The instance, or None only when Vast.ai says that it does not exist."""
        doing = f"read instance {instance_id}"
        reply = self._session.call(doing, "show", "GET", f"/api/v0/instances/{instance_id:d}/")
        row = (reply.body or {}).get("instances", {})
        if row is None:
            return None
        [instance] = _parsed(doing, self._instance, [row])
        if instance.id != instance_id:
            raise VastError(f"Could not {doing}: Vast.ai sent instance {instance.id} instead.")
        return instance

    def stop(self, instance_id: int) -> None:
        self._change(f"stop instance {instance_id}", "state", "PUT", f"{instance_id:d}", json={"state": "stopped"})

    def start(self, instance_id: int) -> None:
        """Raises GpuTaken if someone else has the GPU; stop the instance to cancel the queued start."""
        self._change(f"start instance {instance_id}", "state", "PUT", f"{instance_id:d}", json={"state": "running"})

    def reboot(self, instance_id: int) -> None:
        doing = f"reboot instance {instance_id}"
        self._change(doing, "reboot", "PUT", f"reboot/{instance_id:d}", json={}, idempotent=False)

    def destroy(self, instance_id: int) -> None:
        """An instance that is already gone counts as done. Confirm with `show` or `instances`."""
        with suppress(InstanceGone):
            self._change(f"destroy instance {instance_id}", "destroy", "DELETE", f"{instance_id:d}")

    def attach_key(self, instance_id: int, public_key: str) -> None:
        """Let this SSH key into that instance alone."""
        doing = f"attach an SSH key to instance {instance_id}"
        self._change(doing, "ssh", "POST", f"{instance_id:d}/ssh", json={"ssh_key": public_key})

    def _change(self, doing: str, endpoint: str, method: str, path: str, **request: Any) -> None:
        reply = self._session.call(doing, endpoint, method, f"/api/v0/instances/{path}/", **request)
        if reply.get("success") is not True:
            raise VastError(f"Could not {doing}: Vast.ai did not confirm it ({self._session.describe(reply)}).")

    def logs(self, instance_id: int, *, tail: int = 200, daemon: bool = False) -> str:
        """The end of the container's log, or the host's. It is a stranger's text, and may hold the worker's secrets."""
        doing = f"read the logs of instance {instance_id}"
        body = {"tail": str(tail)} | ({"daemon_logs": "true"} if daemon else {})
        reply = self._session.call(doing, "logs", "PUT", f"/api/v0/instances/request_logs/{instance_id:d}/", json=body)
        return self._session.download(doing, reply.get("result_url"))

    def credit(self) -> float:
        """Prepaid dollars left; negative when in debt."""
        reply = self._session.call("read the credit", "account", "GET", "/api/v0/users/current/")
        credit, balance = rows.dollars(reply.get("credit")), rows.dollars(reply.get("balance"))
        if credit is None:
            raise VastError("Could not read the credit: the reply has no such figure.")
        return credit or min(balance or 0.0, 0.0)

    def account_id(self) -> int:
        """The id of the account that the key belongs to."""
        reply = self._session.call("read the account's id", "account", "GET", "/api/v0/users/current/")
        if not isinstance(found := reply.get("id"), int) or not 0 < found < 2**63:
            raise VastError("Could not read the account's id: the reply has none.")
        return found

    def charges(self, since: datetime, until: datetime) -> list[Charge]:
        """One running total per instance. These replace earlier figures, and must not be added to them."""
        filters = {"day": _span(midnight(since), until), "type": {"in": ["instance"]}}
        charges = self._billing("read the charges", "charges", "/api/v0/charges/", filters, 500, rows.parse_charge)
        totals: dict[int, Charge] = {}
        # An instance has one row, or one for each day. If a row comes twice, the later copy has the newer total.
        for row in {(row.instance_id, row.start): row for row in charges}.values():
            totals[row.instance_id] = _added(totals[row.instance_id], row) if row.instance_id in totals else row
        return list(totals.values())

    def top_ups(self, since: datetime, until: datetime) -> list[TopUp]:
        filters = {"when": _span(since, until)}
        return self._billing("read the top-ups", "invoices", "/api/v1/invoices/", filters, 60, rows.parse_top_up)

    def _billing(
        self, doing: str, endpoint: str, path: str, filters: object, limit: int, parse: Callable[[object], T | None]
    ) -> list[T]:
        params = {"select_filters": json.dumps(filters), "limit": limit}
        found, _ = self._pages(doing, endpoint, path, params, "results", "total")
        return [item for item in _parsed(doing, parse, found) if item is not None]

    def _pages(
        self, doing: str, endpoint: str, path: str, params: Mapping[str, Any], rows_key: str, total_key: str
    ) -> tuple[list[Any], int]:
        """The rows of all pages, and the highest total that any page claimed."""
        found: list[Any] = []
        tokens: set[str] = set()
        total = 0
        for _ in range(MAX_PAGES):
            reply = self._session.call(doing, endpoint, "GET", path, params=params)
            page, token, claimed = reply.get(rows_key), reply.get("next_token"), rows.number(reply.get(total_key))
            # With neither a token nor a total, nothing shows that this page is the last.
            if not isinstance(page, list) or (claimed is None and "next_token" not in (reply.body or {})):
                raise VastError(f"Could not {doing}: page {len(tokens) + 1} is malformed.")
            found += page
            total = max(total, int(claimed or 0))
            if token in (None, ""):
                return found, total
            if not isinstance(token, str) or token in tokens:
                raise VastError(f"Could not {doing}: page {len(tokens) + 1} does not lead to a new page.")
            tokens.add(token)
            params = {**params, "after_token": token}
        raise VastError(f"Could not {doing}: there are more than {MAX_PAGES} pages.")


def _parsed(doing: str, parse: Callable[[object], T], found: Iterable[object]) -> list[T]:
    try:
        return [parse(row) for row in found]
    except ValueError as error:
        raise VastError(f"Could not {doing}: in Vast.ai's reply, {error}.") from None


def _added(first: Charge, second: Charge) -> Charge:
    sums = {name: getattr(first, name) + getattr(second, name) for name in ("amount", "gpu", "disk", "bandwidth")}
    return replace(first, label=first.label or second.label, **sums)


def _span(since: datetime, until: datetime) -> dict[str, int]:
    return {"gte": int(since.timestamp()), "lte": math.ceil(until.timestamp())}


def _check_create(doing: str, sized: Mapping[str, str], disk_gb: float) -> None:
    for name, text in sized.items():
        if (size := len(text.encode(errors="replace"))) > SIZE_LIMITS[name]:
            raise VastError(f"Could not {doing}: {name} is {size:,} bytes, and Vast.ai allows {SIZE_LIMITS[name]:,}.")
    if not sized["image"].strip():
        raise VastError(f"Could not {doing}: no image is set.")
    if (rows.number(disk_gb) or 0) < MIN_DISK_GB:
        raise VastError(f"Could not {doing}: the disk must be at least {MIN_DISK_GB} GB.")


def with_defaults(query: Query) -> Query:
    """The query with the default filter added for each field that it does not mention."""
    named = query.wildcards | {condition.name for condition in query.conditions}
    if "verification" in named:
        named |= {"verified"}
    return query & Query.parse(" ".join(text for text in DEFAULT_FILTERS if text.partition("=")[0] not in named))


def _order(order: str) -> list[tuple[str, str]]:
    keys = []
    for word in order.replace(",", " ").split():
        name = fields.ALIASES.get(word.strip("+-"), word.strip("+-"))
        if name not in fields.KNOWN | {"score"}:
            raise VastError(f"Offers cannot be sorted by {word[:30]!r}.")
        keys.append((name, "desc" if "-" in word else "asc"))
    return keys


def _sorted(offers: Iterable[Offer], keys: list[tuple[str, str]]) -> list[Offer]:
    """Sorts offers by the keys. Those that lack a field come last, in either direction."""
    result = sorted(offers, key=lambda offer: offer.id)
    for name, direction in reversed(keys):
        pairs = [(fields.read(offer, name), offer) for offer in result]
        known = [pair for pair in pairs if pair[0] is not None]
        known.sort(key=lambda pair: (rows.number(pair[0]) or 0, str(pair[0])), reverse=direction == "desc")
        result = [offer for _, offer in known] + [offer for value, offer in pairs if value is None]
    return result
