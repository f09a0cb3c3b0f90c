"""An operator asks what is wrong with an instance."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Path, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from agent.tools.diagnosis import for_operator
from fleet.access.auth import ration, who
from fleet.api.common import Id, Pages
from fleet.clients import connect
from fleet.models import Diagnosis, Instance
from fleet.readouts.diagnosis import NotDiagnosable
from fleet.rules.gate import Actor
from fleet.rules.state import Verdict

router = Router(tags=["fleet"])


class DiagnosisOut(Schema):
    id: int
    instance_id: int = Field(validation_alias="instance.vast_id")
    created_at: datetime
    actor: Actor
    author: str
    verdict: Verdict
    reason: str
    judge: str
    borne_out: bool
    finding: str
    evidence: str
    model_error: str
    model_calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


@router.post("/instances/{instance_id}/diagnose", response=DiagnosisOut)
def diagnose(request: HttpRequest, instance_id: Path[Id]) -> Diagnosis:
    """Diagnoses an instance, and changes nothing in the fleet. A repeat within 5 minutes gets the stored diagnosis."""
    ration(request, "diagnoses")
    try:
        return for_operator(connect(), instance_id, who(request).name)
    except NotDiagnosable as error:
        raise HttpError(404, str(error)) from None


@router.get("/instances/{instance_id}/diagnoses", response=list[DiagnosisOut])
@paginate(Pages)
def diagnoses(request: HttpRequest, instance_id: Path[Id]) -> QuerySet[Diagnosis]:
    """Lists the instance's diagnoses, newest first."""
    if instance := Instance.objects.filter(vast_id=instance_id).first():
        return instance.diagnoses.all()
    raise HttpError(404, f"We know of no instance {instance_id}.")
