"""Vast.ai's calls, and each documented way for one to fail."""

from dataclasses import dataclass
from enum import StrEnum, auto

from sim.wire import Reply


class Call(StrEnum):
    SEARCH = auto()
    CREATE = auto()
    LIST = auto()
    SHOW = auto()
    STOP = auto()
    START = auto()
    LABEL = auto()
    REBOOT = auto()
    RECYCLE = auto()
    DESTROY = auto()
    ATTACH = auto()
    LOGS = auto()
    ACCOUNT = auto()
    CHARGES = auto()
    INVOICES = auto()


class Fail(StrEnum):
    # Any call can fail in these ways, and is not carried out.
    TIMEOUT = auto()
    SERVER_ERROR = auto()
    NOT_JSON = auto()
    SUCCESS_FALSE = auto()
    REDIRECT = auto()
    BAD_KEY = auto()
    BAD_KEY_401 = auto()
    NO_KEY = auto()
    NARROW_SCOPE = auto()
    SESSION_EXPIRED = auto()
    RATE_TEXT = auto()
    RATE_DETAIL = auto()
    RATE_ERROR = auto()
    RATE_RETRY_AFTER = auto()
    RATE_MESSAGE = auto()
    # Any call can fail in these ways. It is carried out, and the reply hides that.
    DONE_THEN_TIMEOUT = auto()
    DONE_THEN_SERVER_ERROR = auto()
    DONE_THEN_SUCCESS_FALSE = auto()
    # Search
    QUOTA = auto()
    # Create
    SUCCESS_FALSE_WITH_CONTRACT = auto()
    OFFER_GONE_404 = auto()
    OFFER_GONE_410 = auto()
    NO_CREDIT = auto()
    SPEND_LIMIT = auto()
    GPU_CONFLICT = auto()
    NOT_YOUR_OFFER = auto()
    HIGHER_PRICE = auto()
    OTHER_GPU = auto()
    # List
    LIST_GONE = auto()
    PAGE_2 = auto()
    # Start, destroy and logs
    GPU_TAKEN = auto()
    NOT_DESTROYED = auto()
    NOT_FOUND = auto()
    NO_LOG_URL = auto()


class Rejected(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.reply = error(status, code, message)


def error(status: int, code: str, message: str) -> Reply:
    return Reply({"success": False, "error": code, "msg": message}, status)


def offer_gone(offer_id: int, status: int) -> Reply:
    if status == 404:
        code, text = "invalid_args", f"error 404/3603: no_such_ask Instance type by id {offer_id} is not available."
    else:
        code, text = "no_such_ask", f"error 410/3907: no_such_ask Instance type {offer_id} is no longer available."
    return Reply({"success": False, "error": code, "msg": text, "ask_id": offer_id}, status)


TOO_FREQUENT = "API requests too frequent"
_BAD_GATEWAY = Reply("<html><body><h1>502 Bad Gateway</h1></body></html>", 502)

# These replies are sent instead of carrying out the call.
REPLIES = {
    Fail.SERVER_ERROR: _BAD_GATEWAY,
    Fail.NOT_JSON: Reply("<html><body>Down for maintenance</body></html>"),
    Fail.SUCCESS_FALSE: Reply({"success": False}),
    Fail.REDIRECT: Reply("", 308, {"Location": "/"}),
    Fail.BAD_KEY: error(404, "auth_error", "Invalid user key"),
    Fail.BAD_KEY_401: error(401, "auth_error", "Invalid user key"),
    Fail.NO_KEY: error(403, "auth_error", "This action requires login."),
    Fail.NARROW_SCOPE: Reply({"msg": "This key lacks the permission for this route."}, 401),
    Fail.SESSION_EXPIRED: Reply({"msg": "Session expired. Please log in again."}, 404),
    Fail.RATE_TEXT: Reply(f"{TOO_FREQUENT} endpoint threshold=4.5", 429),
    Fail.RATE_DETAIL: Reply({"detail": f"{TOO_FREQUENT}: endpoint threshold=4.5"}, 429),
    Fail.RATE_ERROR: error(429, "rate_limit_exceeded", TOO_FREQUENT),
    Fail.RATE_RETRY_AFTER: Reply({"error": "HTTPTooManyRequests", "msg": TOO_FREQUENT, "retry_after": 5}, 429),
    Fail.RATE_MESSAGE: Reply({"message": TOO_FREQUENT, "code": "429 Too Many Requests"}, 429),
    Fail.NO_CREDIT: error(400, "insufficient_credit", "Your account lacks credit; see the billing page."),
    Fail.SPEND_LIMIT: error(400, "spend_rate_limit", "This would pass your account's spending rate limit."),
    Fail.GPU_CONFLICT: error(400, "invalid_args", "GPU conflict: requesting already rented gpus"),
    Fail.LIST_GONE: error(410, "deprecated_endpoint", "This endpoint has been retired."),
    Fail.PAGE_2: _BAD_GATEWAY,
    Fail.NOT_DESTROYED: Reply({"success": True}),
    Fail.NO_LOG_URL: Reply({"success": True, "msg": "Logs requested."}),
}
# These replies are sent after carrying it out.
REPLIES_AFTER = {Fail.DONE_THEN_SERVER_ERROR: _BAD_GATEWAY, Fail.DONE_THEN_SUCCESS_FALSE: Reply({"success": False})}

ONLY_FOR = {
    Call.SEARCH: {Fail.QUOTA},
    Call.CREATE: {
        *(Fail.SUCCESS_FALSE_WITH_CONTRACT, Fail.OFFER_GONE_404, Fail.OFFER_GONE_410, Fail.NO_CREDIT, Fail.SPEND_LIMIT),
        *(Fail.GPU_CONFLICT, Fail.NOT_YOUR_OFFER, Fail.HIGHER_PRICE, Fail.OTHER_GPU),
    },
    Call.LIST: {Fail.LIST_GONE, Fail.PAGE_2},
    Call.START: {Fail.GPU_TAKEN},
    Call.DESTROY: {Fail.NOT_DESTROYED, Fail.NOT_FOUND},
    Call.LOGS: {Fail.NO_LOG_URL},
}


@dataclass
class _Planned:
    call: Call
    how: Fail
    times: float
    after: int


class FailurePlan:
    """Failures to come. Those planned for one call happen in the order given."""

    def __init__(self) -> None:
        self._planned: list[_Planned] = []

    def add(self, call: Call, how: Fail, times: float, after: int) -> None:
        for owner, failures in ONLY_FOR.items():
            if how in failures and call != owner:
                raise ValueError(f"Only {owner} can fail with {how}, not {call}.")
        self._planned.append(_Planned(call, how, times, after))

    @property
    def pending(self) -> bool:
        return any(plan.times > 0 for plan in self._planned)

    def clear(self) -> None:
        self._planned.clear()

    def take(self, call: Call, *, later_page: bool) -> Fail | None:
        plan = next((p for p in self._planned if p.call == call and p.times > 0), None)
        if plan is None or (plan.how == Fail.PAGE_2 and not later_page):
            return None
        if plan.after:
            plan.after -= 1
            return None
        plan.times -= 1
        return plan.how
