"""The one API. Each app brings its own router."""

from ninja import NinjaAPI, Swagger

from fleet.auth import API_AUTH
from proofherd import __version__, api_errors

docs = Swagger(settings={"validatorUrl": None})  # Or the page sends our address to swagger.io.
api = NinjaAPI(title="Proofherd", version=__version__, urls_namespace="api", auth=API_AUTH, docs=docs)
api_errors.install(api)
api.add_router("", "fleet.api.router")
api.add_router("", "agent.api.router")
