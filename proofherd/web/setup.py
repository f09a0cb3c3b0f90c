"""What is left to set up, and what `doctor` last found."""

import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from pydantic import BaseModel, ValidationError

from fleet import clients, clock
from fleet.models import current_policy
from fleet.views.access import operator_required
from fleet.views.replies import reading
from proofherd import doctor

KEPT_IN = "doctor.json"


class Report(BaseModel):
    at: datetime
    author: str
    findings: list[doctor.Finding]


@dataclass(frozen=True, slots=True)
class Step:
    title: str
    text: str
    in_policy: bool = True


def next_step() -> Step | None:
    """From our settings and tables alone."""
    restart = f"Put it in the environment or in {settings.HOME / '.env'}, then restart `proofherd serve`."
    for name, text in clients.missing().items():
        return Step("Connect Vast.ai." if name == "VAST_API_KEY" else "Connect Curio.", f"{text} {restart}", False)
    try:
        policy = current_policy()
    except ImproperlyConfigured as error:
        return Step("Mend the policy.", str(error))
    if not policy.image:
        text = "Nothing launches until the policy has one. It must hold your cluster's own Curio version."
        return Step("Set the worker image.", text)
    if policy.mode == "observe":
        text = "Until then Proofherd only records what it would do. Check max_dph and daily_budget first."
        return Step("Set the mode to approve or auto.", text)
    return None


@reading
def next_fragment(request: HttpRequest) -> HttpResponse:
    step = next_step()
    return render(request, "setup/next.html", {"step": step}) if step else HttpResponse()


@reading
def page(request: HttpRequest) -> HttpResponse:
    try:
        report = Report.model_validate_json((settings.HOME / KEPT_IN).read_bytes())
    except (OSError, ValidationError):
        report = None
    return render(request, "setup/page.html", {"step": next_step(), "report": report, "on_setup": True})


@operator_required
def check(request: HttpRequest) -> HttpResponse:
    report = Report(findings=doctor.examine(), at=clock.now(), author=request.user.get_username())
    with tempfile.NamedTemporaryFile("wb", dir=settings.HOME, delete=False) as draft:
        draft.write(report.model_dump_json().encode())
    Path(draft.name).replace(settings.HOME / KEPT_IN)
    return redirect("setup")
