import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404
from django.urls import include, path
from ninja import NinjaAPI
from ninja.errors import HttpError

from proofherd.web import api_errors

pytestmark = pytest.mark.urls(__name__)

ERRORS = [
    PermissionDenied("Viewers only read."),
    Http404("No machine 7."),
    ValidationError("Too long."),
    HttpError(409, "Busy."),
    KeyError("private"),
]
api = NinjaAPI(urls_namespace="errors")
api_errors.install(api)


@api.get("/fail/{number}")
def fail(request, number: int):
    raise ERRORS[number]


@api.get("/locked", auth=lambda request: None)
def locked(request):
    return {}


urlpatterns = [path("api/", api.urls), path("site/", include("proofherd.urls"))]  # Error pages link to the site.


@pytest.mark.parametrize(
    ("method", "route", "status", "text"),
    [
        ("GET", "locked", 401, "Bearer"),
        ("GET", "fail/0", 403, "Viewers only read."),
        ("GET", "fail/1", 404, "No machine 7."),
        ("GET", "fail/2", 422, "Too long."),
        ("GET", "fail/3", 409, "Busy."),
        ("GET", "fail/4", 500, "Internal Server Error"),
        ("GET", "fail/x", 422, "number: Input should be a valid integer"),
        ("GET", "nowhere", 404, "Not Found"),
        ("PUT", "fail/0", 405, "Method Not Allowed"),
    ],
)
def test_every_error_has_one_shape(client, method, route, status, text):
    client.raise_request_exception = False
    response = client.generic(method, f"/api/{route}")
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert text in response.json()["error"]
