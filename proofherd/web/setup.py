"""What is left to set up, what to apply to the cluster, and what `doctor` last found."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from pydantic import BaseModel, ValidationError

from fleet import clients, clock
from fleet.models import Status, current_policy
from fleet.rules.cluster import CUZK_ADDRESSES
from fleet.rules.policy import DEDICATED, Policy
from fleet.views.access import operator_required
from fleet.views.replies import reading
from proofherd import doctor
from proofherd.doctor import layouts, scripts
from proofherd.doctor.install import IMAGE_NEEDS

KEPT_IN = "doctor.json"
BY_URGENCY = ("bad setting", "failed", "warning", "skipped", "ok")


class Report(BaseModel):
    at: datetime
    author: str
    findings: list[doctor.Finding]

    @property
    def worst_first(self) -> list[doctor.Finding]:
        return sorted(self.findings, key=lambda finding: BY_URGENCY.index(finding.status))


@dataclass(frozen=True, slots=True)
class Step:
    title: str
    text: str
    in_policy: bool = True


def next_step() -> Step | None:
    """The next thing to set up, if any. It is judged from our settings and tables, with no outside call."""
    restart = f"Put it in the environment or in {settings.HOME / '.env'}, then restart `proofherd serve`."
    for name, text in clients.missing().items():
        return Step("Connect Vast.ai." if name == "VAST_API_KEY" else "Connect Curio.", f"{text} {restart}", False)
    try:
        policy = current_policy()
    except ImproperlyConfigured as error:
        return Step("Mend the policy.", str(error))
    if not policy.image:
        return Step("Set the worker image.", f"Nothing launches until the policy has one. {IMAGE_NEEDS[policy.layout]}")
    if policy.layout == DEDICATED and (step := _for_nodes()):
        return step
    if policy.mode == "observe":
        text = "Until then Proofherd only records what it would do. Check max_dph and daily_budget first."
        return Step("Set the mode to approve or auto.", text)
    return None


def _for_nodes() -> Step | None:
    layers = Status.get().cluster.layers.get(DEDICATED)
    if layers and (layers.missing or layers.post or layers.cuzk not in CUZK_ADDRESSES):
        return Step("Apply the nodes' layer.", "Setup has the command, ready to copy.", False)
    if not layouts.live_hosts():
        text = "Run `proofherd serve` or `proofherd nodes` on a cluster host that has curio and ssh."
        return Step("Start the nodes' keeper.", text, False)
    return None


def _advised() -> Policy:
    """The policy to give advice for. A home with no image has not chosen a layout, so it gets the dedicated one."""
    policy = Policy()
    with suppress(ImproperlyConfigured):
        policy = current_policy()
    return policy if policy.image else policy.model_copy(update={"layout": DEDICATED})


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
    policy = _advised()
    context = {
        "step": next_step(),
        "report": report,
        "on_setup": True,
        "dedicated": policy.layout == DEDICATED,
        "reader": scripts.reader(policy),
        "writer": scripts.writer(policy),
        "layer": scripts.layer(policy),
    }
    return render(request, "setup/page.html", context)


@operator_required
def check(request: HttpRequest) -> HttpResponse:
    report = Report(findings=doctor.examine(), at=clock.now(), author=request.user.get_username())
    with tempfile.NamedTemporaryFile("wb", dir=settings.HOME, delete=False) as draft:
        draft.write(report.model_dump_json().encode())
    Path(draft.name).replace(settings.HOME / KEPT_IN)
    return redirect(reverse("setup") + "#checks")
