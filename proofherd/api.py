"""The one API. Each app brings its own router."""

from ninja import NinjaAPI

from fleet.auth import API_AUTH
from proofherd import api_errors

api = NinjaAPI(title="Proofherd", urls_namespace="api", auth=API_AUTH)
api_errors.install(api)
api.add_router("", "fleet.api.router")
api.add_router("", "agent.api.router")
