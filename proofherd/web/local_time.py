"""Pages show and read times in the operator's time_zone. The API stays in UTC."""

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from fleet.models import policy_to_show
from fleet.views.access import View


def middleware(get_response: View) -> View:
    def in_the_operators_zone(request: HttpRequest) -> HttpResponse:
        if request.path.startswith(("/api/", "/healthz", "/metrics")) or not request.user.is_authenticated:
            return get_response(request)
        with timezone.override(policy_to_show().zone):
            return get_response(request)

    return in_the_operators_zone
