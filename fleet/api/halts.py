"""The emergency stop, and the move to another Vast.ai account."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from fleet.access.auth import who
from fleet.api.common import Previewable
from fleet.gate import halt_orders, halts

router = Router(tags=["control"])


class Strict(Previewable):
    model_config = ConfigDict(extra="forbid")  # A misspelt `preview` or `until` must not pass unnoticed.


class HaltIn(Strict):
    now: bool = Field(False, description="Do not drain. This cuts off proofs, even WindowPoSt.")
    destroy: bool = Field(False, description="Destroy the instances with their disks.")
    until: str | None = Field(None, description="When it ends: ISO 8601, `2h`, `tomorrow 9:00`. Read in time_zone.")


class HaltOut(BaseModel):
    halted: bool
    since: datetime | None
    until: datetime | None
    confirmed_at: datetime | None = Field(description="When Vast.ai showed that no GPU of ours bills.")
    billing: list[int] = Field(description="The instances whose GPUs may still bill.")
    gpu_dph: float
    disk_dph: float
    message: str

    @classmethod
    def of(cls, found: halts.Standing, told: list[str]) -> "HaltOut":
        row = found.halt
        return cls(
            halted=row is not None,
            since=row.created_at if row else None,
            until=row.until if row else None,
            confirmed_at=row.confirmed_at if row else None,
            billing=[instance.vast_id for instance in found.billing if instance.vast_id],
            gpu_dph=found.gpu_dph,
            disk_dph=found.disk_dph,
            message=" ".join(told),
        )


@router.post("/halt", response=HaltOut)
def halt(request: HttpRequest, body: HaltIn = HaltIn()) -> HaltOut:  # noqa: B008
    """Stops every instance of ours, in any mode, until `/api/resume`. It is done once `confirmed_at` is set."""
    outside = halt_orders.connect()
    until = halt_orders.moment(body.until or "", outside.clock.now())
    warning = halt_orders.warning(outside, at_once=body.now, destroy=body.destroy)
    if body.preview:
        return HaltOut.of(halts.standing(outside.clock.now()), warning)
    found = halts.halt(outside, who(request).name, at_once=body.now, destroy=body.destroy, until=until)
    return HaltOut.of(found, warning + found.sentences())


@router.post("/resume", response=HaltOut)
def resume(request: HttpRequest, body: Strict = Strict()) -> HaltOut:  # noqa: B008
    """Ends the halt, and `message` says what the plan will do. With no halt, it lets own sectors in again."""
    outside = halt_orders.connect()
    told = halt_orders.resume(outside, who(request).name, preview=body.preview)
    return HaltOut.of(halts.standing(outside.clock.now()), [told])


@router.post("/account/move", response=halt_orders.Move)
def move_account(request: HttpRequest, body: Strict = Strict()) -> halt_orders.Move:  # noqa: B008
    """Makes the account of VAST_API_KEY the fleet's. Instances in `left_behind` go on billing, out of our sight."""
    return halt_orders.move(halt_orders.connect(), who(request).name, preview=body.preview)
