from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from proofherd.api import api

admin.site.site_header = admin.site.site_title = "Proofherd"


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
    path("login", LoginView.as_view(template_name="login.html"), name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("", include("fleet.urls")),
    path("", include("agent.urls")),
    path("", api.urls),  # Last, since it would claim the front page.
]
