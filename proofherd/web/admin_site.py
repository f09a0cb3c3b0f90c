"""The admin's front page, and its tables arranged by the operator's task."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import AdminConfig
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse

SECTIONS = {
    "Answer": ("Alert", "Action", "Proposal", "Hold"),
    "Steer": ("PolicyVersion", "ScheduledChange", "Knowledge", "Note", "Halt"),
    "Run the fleet": ("Instance", "Machine", "Record", "Offer", "Diagnosis", "Worker", "Node", "NodeHost"),
    "Follow the money": ("Spend", "Bill", "Balance", "TopUp", "Takings", "Payment", "Wallet"),
    "Read the agent": ("Message", "Cycle", "Detour", "Summary"),
    "Give access": ("User", "Token", "FailedLogin", "LogEntry"),
}
INTERNAL = "Internal tables"


class Site(admin.AdminSite):
    site_header = site_title = "Proofherd"
    index_title = "Admin"

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(reverse("login", query={"next": request.GET.get("next", reverse("admin:index"))}))

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        # Django imports this module before the models are ready.
        from fleet.access.auth import is_operator
        from proofherd.web.attention import front_page

        return super().index(request, front_page(is_operator(request)))

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        """The tables are arranged by task and not by app, so an app has no page of its own."""
        return redirect("admin:index")

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        left = {model["object_name"]: model for app in apps for model in app["models"]}
        sections = {title: [left.pop(name) for name in names if name in left] for title, names in SECTIONS.items()}
        sections[INTERNAL] = sorted(left.values(), key=lambda model: model["name"])
        return [
            {"name": title, "internal": title == INTERNAL, "models": models}
            for title, models in sections.items()
            if models
        ]


class Config(AdminConfig):
    default_site = "proofherd.web.admin_site.Site"
