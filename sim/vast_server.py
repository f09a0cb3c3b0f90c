"""The front door of the simulated Vast.ai: routes, keys, pacing, planned failures and the record of calls."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from sim.failures import REPLIES, REPLIES_AFTER, TOO_FREQUENT, Call, Fail, FailurePlan, Rejected, error
from sim.vast_calls import Args, Calls
from sim.wire import Dropped, Json, Reply, Request

# Method, path, call, and the pace: at most so many calls in so many seconds.
ROUTES = (
    ("POST", r"v0/bundles", Call.SEARCH, 10, 60),
    ("PUT", r"v0/asks/(\d+)", Call.CREATE, 1, 4.5),
    ("GET", r"v1/instances", Call.LIST, 1, 1),
    ("GET", r"v0/instances/(\d+)", Call.SHOW, 1, 2),
    ("PUT", r"v0/instances/(\d+)", Call.LABEL, 1, 1),  # or stop, or start, by its body
    ("PUT", r"v0/instances/reboot/(\d+)", Call.REBOOT, 1, 1),
    ("PUT", r"v0/instances/recycle/(\d+)", Call.RECYCLE, 1, 1),
    ("DELETE", r"v0/instances/(\d+)", Call.DESTROY, 1, 3),
    ("POST", r"v0/instances/(\d+)/ssh", Call.ATTACH, 1, 0),
    ("PUT", r"v0/instances/request_logs/(\d+)", Call.LOGS, 1, 0),
    ("GET", r"v0/users/current", Call.ACCOUNT, 1, 0),
    ("GET", r"v0/charges", Call.CHARGES, 1, 1),
    ("GET", r"v1/invoices", Call.INVOICES, 1, 3),
)
PACE_SLACK = 0.001  # seconds, for rounding


@dataclass
class Recorded:
    at: datetime
    call: Call | None  # None if the request was for no known call
    method: str
    path: str
    id: int  # the offer or instance in the path, or 0
    body: Json
    status: int | None = None  # None if there was no reply


class VastServer:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.failures = FailurePlan()
        self.record: list[Recorded] = []
        self._recent: defaultdict[Call, deque[float]] = defaultdict(lambda: deque(maxlen=10))

    def handle(self, request: Request) -> Reply:
        at = datetime.fromtimestamp(self.calls.account.now, UTC)
        entry = Recorded(at, None, request.method, request.path, 0, request.json() or {})
        self.record.append(entry)
        reply = self._route(request, entry)
        entry.status = reply.status
        return reply

    def _route(self, request: Request, entry: Recorded) -> Reply:
        if request.path.startswith("/logs/"):
            return self._log_file(request)
        if not request.path.endswith("/"):
            query = f"?{urlencode(request.query)}" if request.query else ""
            return Reply("", 308, {"Location": f"{request.origin}{request.path}/{query}"})
        if (request.method, request.path) == ("GET", "/api/v0/instances/"):
            return REPLIES[Fail.LIST_GONE]
        for method, pattern, endpoint, burst, seconds in ROUTES:
            if method == request.method and (found := re.fullmatch(f"/api/{pattern}/", request.path)):
                states = {"stopped": Call.STOP, "running": Call.START} if endpoint == Call.LABEL else {}
                entry.call = call = states.get(str(entry.body.get("state")), endpoint)
                entry.id = int(found[1]) if found.groups() else 0
                refusal = self._check_key(request) or self._check_pace(endpoint, burst, seconds)
                return refusal or self._answer(call, entry.id, request)
        return Reply("404 Not Found", 404)

    def _check_key(self, request: Request) -> Reply | None:
        key = request.authorization.removeprefix("Bearer ") or request.query.get("api_key")
        if key == self.calls.api_key:
            return None
        return REPLIES[Fail.BAD_KEY if key else Fail.NO_KEY]

    def _check_pace(self, endpoint: Call, burst: int, seconds: float) -> Reply | None:
        recent, now = self._recent[endpoint], self.calls.account.now
        if self.calls.settings.pacing and len(recent) >= burst and now - recent[-burst] < seconds - PACE_SLACK:
            return Reply(f"{TOO_FREQUENT} endpoint threshold={seconds / burst}", 429)
        recent.append(now)
        return None

    def _answer(self, call: Call, id: int, request: Request) -> Reply:
        body = request.json()
        if body is None:
            return error(400, "invalid_request", "Invalid json body")
        fail = self.failures.take(call, later_page="after_token" in request.query)
        if fail == Fail.TIMEOUT:
            raise Dropped
        if fail in REPLIES:
            return REPLIES[fail]
        handler = self.calls.user if call == Call.ACCOUNT else getattr(self.calls, call)
        try:
            reply: Reply = handler(Args(id, body, request.query, request.origin, fail))
        except Rejected as rejected:
            reply = rejected.reply
        except (ValueError, TypeError, KeyError, AttributeError) as bad_input:
            reply = error(400, "invalid_request", f"Invalid request: {bad_input!r}")
        if fail == Fail.DONE_THEN_TIMEOUT:
            raise Dropped
        return REPLIES_AFTER.get(fail, reply) if fail else reply

    def _log_file(self, request: Request) -> Reply:
        """Stands in for the storage bucket, which is not Vast.ai and must not get the key."""
        if request.authorization:
            return Reply("<Error><Code>InvalidArgument</Code></Error>", 400)
        appears, text = self.calls.log_files.get(request.path, (float("inf"), ""))
        if self.calls.account.now < appears:
            return Reply("<Error><Code>AccessDenied</Code></Error>", 403)
        return Reply(text)
