from django.http import HttpRequest, HttpResponse
from ninja import Router
from prometheus_client import generate_latest

from fleet import clock
from fleet.api.common import replies_with
from fleet.readouts.metrics import FleetMetrics

router = Router(tags=["control"])


@router.get("/metrics", openapi_extra=replies_with("text/plain"))
def metrics(request: HttpRequest) -> HttpResponse:
    """For Prometheus. A viewer's token is enough."""
    text = generate_latest(FleetMetrics(clock.now()))
    return HttpResponse(text, content_type="text/plain; version=0.0.4; charset=utf-8")
