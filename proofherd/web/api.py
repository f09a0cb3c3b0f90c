"""The one API. Each app brings its own router. It sits at the root, as some of the Go manager's routes do."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from fleet.access.auth import API_AUTH
from fleet.access.rate_limits import TooMany
from fleet.api import ignored
from fleet.views.access import View
from proofherd import __version__
from proofherd.web import api_errors

DOCS_URL = "/api/docs"


class Api(NinjaAPI):
    def get_openapi_schema(self, *args: Any, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(*args, **options)
        api_errors.describe(schema)
        ignored.describe(schema)
        return schema

    def get_openapi_operation_id(self, operation: Operation) -> str:
        """By default it holds the module's path, so moving a function would rename it in generated clients."""
        package = operation.view_func.__module__.partition(".")[0]
        return f"{package}_{operation.view_func.__name__}"


def _private(view: View) -> View:
    @require_safe
    def checked(request: HttpRequest, **path: Any) -> HttpResponse:
        try:
            if any(auth(request) for auth in API_AUTH):
                return view(request, **path)
        except TooMany as refusal:
            return api.on_exception(request, refusal)
        if request.path_info == DOCS_URL:
            return redirect_to_login(request.path)
        return api.on_exception(request, AuthenticationError())

    return checked


docs = Swagger(settings={"validatorUrl": None})  # Or the page sends our address to swagger.io.
api: Api = Api(
    title="Proofherd",
    version=__version__,
    urls_namespace="api",
    auth=API_AUTH,
    docs=docs,
    docs_url=DOCS_URL,
    docs_decorator=_private,
    openapi_url="/api/openapi.json",
)
api_errors.install(api)
api.add_decorator(ignored.reported, mode="view")
api.add_router("", "fleet.api.worker.router")
api.add_router("", "fleet.api.go")
api.add_router("", "fleet.api.metrics.router")
api.add_router("/api", "fleet.api.router")
api.add_router("/api", "agent.api.router")
