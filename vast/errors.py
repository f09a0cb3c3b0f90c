"""What can go wrong in a call to Vast.ai. Each message is one line, safe to show and to store."""

from datetime import datetime


class VastError(Exception):
    """The call failed. From `create`, anything but `Unclear` means that nothing was rented."""


class AuthError(VastError):
    """The key is missing, wrong, expired or too narrow in scope."""


class AccountRefused(VastError):
    """The account may not spend more, so trying another offer is useless."""


class OfferGone(VastError):
    """The offer can no longer be rented."""


class GpuTaken(VastError):
    """Someone else has the GPU. The start stays queued, and may bill later, until a stop cancels it."""


class InstanceGone(VastError):
    """Vast.ai says explicitly that there is no such instance."""


class RateLimited(VastError):
    """Calls came too close together."""


class QuotaExceeded(VastError):
    """No search is allowed before `retry_at`. Other calls still work."""

    def __init__(self, message: str, retry_at: datetime) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Unclear(VastError):
    """A create that may have rented an instance. Look for its label; do not repeat the call."""

    def __init__(self, message: str, instance_id: int | None = None) -> None:
        super().__init__(message)
        self.instance_id = instance_id
