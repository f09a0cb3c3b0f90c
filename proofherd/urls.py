from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from proofherd.web import first_run, login, setup
from proofherd.web.api import api


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse({"error": "The database cannot be reached."}, status=503)
    return JsonResponse({"status": "ok"})


urlpatterns = [
    path("admin/", admin.site.urls),
    path("healthz", healthz, name="healthz"),
    path("login", login.Login.as_view(), name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("setup", setup.page, name="setup"),
    path("setup/check", setup.check, name="setup-check"),
    path("setup/first", first_run.first_operator, name="first-run"),
    path("setup/next", setup.next_fragment, name="setup-next"),
    path("", include("fleet.urls")),
    path("", include("agent.urls")),
    path("", api.urls),  # Last, since it would claim the front page.
]
