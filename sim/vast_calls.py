"""What each Vast.ai call does to the account, and answers."""

import json
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from sim import filters
from sim.account import NO_LOGIN, Account, Contract
from sim.failures import REPLIES, Fail, Rejected, error, offer_gone
from sim.market import Machine
from sim.wire import Json, Reply

DAY = 86400
PAGE_ROWS = 25
MIN_DISK_GB = 8
MAX_IMAGE, MAX_ONSTART, MAX_LABEL, MAX_LATER_LABEL, MAX_ENV = 1024, 16384, 256, 1024, 32768
HIGHER_PRICE_FACTOR = 2
GPU_TAKEN_MINUTES = 12 * 60
LOG_DELAY_SECONDS = 1
SEARCH_CONTROLS = {"type", "order", "limit", "allocated_storage"}
OK = Reply({"success": True})


@dataclass(frozen=True)
class VastSettings:
    pacing: bool = True
    row_cap: int = 64
    daily_rows: int = 20_000
    repeat_ids: bool = True
    hidden_machines: frozenset[int] = frozenset()  # found only by a search for their machine_id
    credit: float = 10_000
    daily_charges: bool = False  # a row for each instance and day, in place of one for each instance
    image_login: str = ""  # if set, the registry is private and takes only this


@dataclass(frozen=True)
class Args:
    id: int  # from the path
    body: Json
    query: dict[str, str]
    origin: str
    fail: Fail | None

    def parameter(self, name: str, default: Any) -> Any:
        return json.loads(self.query[name]) if name in self.query else default


class Calls:
    """One method for each `Call`."""

    def __init__(self, account: Account, settings: VastSettings, api_key: str) -> None:
        self.account, self.world, self.settings, self.api_key = account, account.world, settings, api_key
        self.rows_searched: Counter[int] = Counter()  # by UTC day
        self.log_files: dict[str, tuple[float, str]] = {}  # path: when it appears, text

    def search(self, args: Args) -> Reply:
        day, quota = int(self.account.now // DAY), self.settings.daily_rows
        if self.rows_searched[day] >= quota or args.fail == Fail.QUOTA:
            return self._quota_spent((day + 1) * DAY)
        wanted = {name: tests for name, tests in args.body.items() if name not in SEARCH_CONTROLS}
        filters.check(wanted)
        disk = float(args.body.get("allocated_storage", MIN_DISK_GB))
        hidden = () if "machine_id" in wanted else self.settings.hidden_machines
        rows = [self.account.offer_row(m, disk) for m in self.world.machines.values()]
        # An offer is found by its `ask_contract_id`, never by its `id`.
        rows = [] if "id" in wanted else [r for r in rows if r["machine_id"] not in hidden]
        rows = [r for r in rows if r["disk_space"] >= disk and filters.matches(filters.offer_as_filtered(r), wanted)]
        rows = filters.ordered(rows, args.body.get("order", []))
        if self.settings.repeat_ids and len(rows) > 1:
            rows.insert(10, rows[1])
        rows = rows[: min(int(args.body.get("limit") or self.settings.row_cap), self.settings.row_cap)]
        self.rows_searched[day] += len(rows)
        return Reply({"offers": rows, "truncated": False})

    def _quota_spent(self, reset: int) -> Reply:
        wait, limit = math.ceil(reset - self.account.now), self.settings.daily_rows
        body = {"error": "search_quota_exceeded", "msg": "Daily search row quota exhausted", "retry_after": wait}
        headers = {"retry-after": wait, "x-ratelimit-limit": limit, "x-ratelimit-remaining": 0}
        headers["x-ratelimit-reset"] = reset
        return Reply(body | {"limit": limit, "remaining": 0}, 429, {name: str(n) for name, n in headers.items()})

    def create(self, args: Args) -> Reply:
        body = args.body
        image, onstart, label = (body.get(key) or "" for key in ("image", "onstart", "label"))
        env, disk = body.get("env") or {}, max(MIN_DISK_GB, float(body.get("disk") or 0))
        if len(image) > MAX_IMAGE or len(onstart) > MAX_ONSTART or len(label) > MAX_LABEL:
            text = "error 400/3471: Invalid args: len(image) > 1024, or len(args) > 16384, or len(label) > 256"
            return error(400, "invalid_args", text)
        if not image or not isinstance(env, dict) or len(json.dumps(env)) > MAX_ENV:
            return error(400, "invalid_args", "Invalid args: 'image' is required, and 'env' must be a small object")
        machine = self._offered(args)
        if isinstance(machine, Reply):
            return machine
        if args.fail == Fail.HIGHER_PRICE:
            machine = replace(machine, price=machine.price * HIGHER_PRICE_FACTOR)
        if args.fail == Fail.OTHER_GPU:
            machine = replace(machine, gpu="RTX 3060", benchmark=machine.benchmark / 4)
        hitch = None
        if self.settings.image_login not in ("", body.get("image_login")):
            hitch = NO_LOGIN
        elif self.account.hitches > 0:
            hitch, self.account.hitches = self.account.hitch, self.account.hitches - 1
        if hitch:
            hours = machine.boot_hours + hitch.minutes / 60
            machine = replace(machine, boot_hours=hours) if hours < math.inf else replace(machine, boots=False)
        rental = self.world.place(machine, disk)
        contract = Contract(rental, label or None, image, env, onstart or None, disk, hitch)
        self.account.contracts[rental.id] = contract
        if body.get("target_state") == "stopped":
            self.world.halt(rental)
        success = args.fail != Fail.SUCCESS_FALSE_WITH_CONTRACT
        return Reply({"success": success, "new_contract": rental.id, "instance_api_key": contract.secret("instance")})

    def _offered(self, args: Args) -> Machine | Reply:
        """The machine to rent, or the refusal."""
        machine = self.account.offered_as(args.id)
        if self.account.credit <= 0:
            return REPLIES[Fail.NO_CREDIT]
        if args.fail == Fail.NOT_YOUR_OFFER:
            text = f"error 403/3586: Offer {args.id} is not your own. Hosts can only rent their own machines."
            return error(403, "invalid_args", text)
        if not machine or args.fail == Fail.OFFER_GONE_404:
            return offer_gone(args.id, 404)
        if args.fail == Fail.OFFER_GONE_410:
            return offer_gone(args.id, 410)
        if not self.world.is_free(machine.id):
            return offer_gone(args.id, 410 if args.body.get("cancel_unavail", True) else 404)
        return machine

    def list(self, args: Args) -> Reply:
        wanted, columns = args.parameter("select_filters", {}), args.parameter("select_cols", ["*"])
        filters.check(wanted)
        if wanted.keys() & {"dph_total", "num_gpus"}:
            return error(400, "invalid_request", "That column cannot be filtered")
        rows = [row for row in map(self.account.instance_row, self.account.open()) if filters.matches(row, wanted)]
        rows = filters.ordered(rows, [(by["col"], by.get("dir", "asc")) for by in args.parameter("order_by", [])])
        limit = int(args.query.get("limit", PAGE_ROWS))
        found, token = filters.page(
            rows, ("id",), min(limit, PAGE_ROWS) if limit > 0 else 5, args.query.get("after_token")
        )
        return Reply(
            {
                "success": True,
                "instances": found if "*" in columns else [{name: row.get(name) for name in columns} for row in found],
                "instances_found": len(found),
                "total_instances": len(rows),
                "label_counts": Counter(row["label"] or "" for row in rows),
                "next_token": token,
            }
        )

    def show(self, args: Args) -> Reply:
        contract = self._find(args.id)
        return Reply({"instances": contract and self.account.instance_row(contract)})

    def stop(self, args: Args) -> Reply:
        self.world.halt(self._need(args.id).rental)
        return OK

    def start(self, args: Args) -> Reply:
        rental = self._need(args.id).rental
        if self.account.credit <= 0:
            return error(400, "missing_billing", "Add credit to start this instance.")
        if args.fail == Fail.GPU_TAKEN and rental.stopped is not None:
            self.world.taken_until[rental.machine.id] = self.world.now + GPU_TAKEN_MINUTES
        if self.world.start(rental):
            return OK
        rental.start_queued = True
        return error(200, "resources_unavailable", "Required resources are currently unavailable, state change queued.")

    def label(self, args: Args) -> Reply:
        contract, label = self._need(args.id), args.body["label"]
        if len(label) > MAX_LATER_LABEL:
            return error(400, "label_too_long", "The label is too long.")
        contract.label = label
        return OK

    def reboot(self, args: Args) -> Reply:
        self.world.reboot(self._need(args.id, 400, "invalid_args").rental)
        return OK

    def recycle(self, args: Args) -> Reply:
        rental = self._need(args.id, 400, "invalid_id").rental
        self.world.reboot(rental, rental.machine.boot_hours * 60)  # a new container downloads everything again
        return OK

    def destroy(self, args: Args) -> Reply:
        self.world.destroy(self._need(args.id).rental)
        return error(404, "not_found", "Instance not found") if args.fail == Fail.NOT_FOUND else OK

    def attach(self, args: Args) -> Reply:
        contract, key = self._need(args.id), args.body["ssh_key"]
        if not key.startswith(("ssh-", "ecdsa-")):
            return error(400, "invalid_args", "That is not a public key.")
        contract.ssh_keys.append(key)
        return OK

    def logs(self, args: Args) -> Reply:
        contract = self._need(args.id, 404, "invalid_id")
        lines = contract.log.splitlines() or [self.account.instance_row(contract)["status_msg"] or ""]
        lines = [line for line in lines if (args.body.get("filter") or "") in line]
        path = f"/logs/{args.id}.log"
        text = "".join(f"{line}\n" for line in lines[-int(args.body.get("tail") or 1000) :])
        self.log_files[path] = (self.account.now + LOG_DELAY_SECONDS, text)
        return Reply({"success": True, "result_url": args.origin + path, "msg": "Logs will be ready in a moment."})

    def user(self, args: Args) -> Reply:
        credit = self.account.credit
        money = {"credit": max(0, credit), "balance": min(0, credit), "balance_threshold": -0.01}
        user = {"id": 4242, "email": "operator@example.com", "ssh_key": None, "api_key": self.api_key}
        return Reply(user | money | {"can_pay": True, "has_billing": True})

    def charges(self, args: Args) -> Reply:
        wanted = args.parameter("select_filters", {})
        days = wanted.get("day", {})
        if not {"gte", "lte"} <= days.keys():
            return error(400, "invalid_request", "select_filters must hold a day range")
        # Charges are kept by the UTC day, so a range covers the whole of each day that it touches.
        since, until = float(days["gte"]) // DAY * DAY, (float(days["lte"]) // DAY + 1) * DAY - 0.001
        spans = [(since, until)]
        if self.settings.daily_charges:  # Assume the harsher case: a day that began before the range is left out.
            first = math.ceil(max(float(days["gte"]), self.account.epoch // DAY * DAY) / DAY) * DAY
            spans = [(day, day + DAY - 0.001) for day in range(first, int(min(until, self.account.now)) + 1, DAY)]
        rows = [self.account.charge_row(c, *span) for c in self.account.contracts.values() for span in spans]
        kinds = {"type": wanted.get("type", {})}
        return _results([row for row in rows if row and filters.matches(row, kinds)], args, 100)

    def invoices(self, args: Args) -> Reply:
        when = args.parameter("select_filters", {}).get("when")
        if not when:
            return Reply({"success": False, "error": "Invalid date range"})
        rows = [
            {"start": at, "end": at, "type": "credit", "source": f"payment-{n}", "amount": -amount, "items": []}
            for n, (at, amount) in enumerate(self.account.top_ups)
        ]
        return _results([row for row in rows if filters.matches(row, {"start": when})], args, 60)

    def _find(self, instance_id: int) -> Contract | None:
        return self.account.contracts.get(instance_id) if instance_id in self.world.rentals else None

    def _need(self, instance_id: int, status: int = 404, code: str = "no_such_instance") -> Contract:
        if contract := self._find(instance_id):
            return contract
        raise Rejected(status, code, f"Instance {instance_id} not found.")


def _results(rows: list[Json], args: Args, default_limit: int) -> Reply:
    if args.query.get("latest_first", "").lower() == "true":
        rows.reverse()
    limit = max(1, min(500, int(args.query.get("limit", default_limit))))
    found, token = filters.page(rows, ("source", "start"), limit, args.query.get("after_token"))
    return Reply({"success": True, "count": len(found), "total": len(rows), "next_token": token, "results": found})
