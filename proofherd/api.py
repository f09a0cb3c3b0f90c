"""The one API. Each app brings its own router. It sits at the root, as some of the Go manager's routes do."""

from ninja import NinjaAPI, Swagger

from fleet.auth import API_AUTH
from proofherd import __version__, api_errors

docs = Swagger(settings={"validatorUrl": None})  # Or the page sends our address to swagger.io.
api = NinjaAPI(
    title="Proofherd",
    version=__version__,
    urls_namespace="api",
    auth=API_AUTH,
    docs=docs,
    docs_url="/api/docs",
    openapi_url="/api/openapi.json",
)
api_errors.install(api)
api.add_router("", "fleet.api.worker.router")
api.add_router("", "fleet.api.go")
api.add_router("/api", "fleet.api.router")
api.add_router("/api", "agent.api.router")
api.add_router("/api", "agent.api.diagnoses.router")
