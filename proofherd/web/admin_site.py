"""The admin's front page, arranged by job."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import AdminConfig
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

SECTIONS = {
    "Steer": ("PolicyVersion", "Alert", "Action", "Proposal", "Hold", "Knowledge", "Note", "Override", "Halt"),
    "Fleet": ("Instance", "Machine", "Record", "Worker", "Node", "NodeHost", "Diagnosis", "Offer"),
    "Money": ("Spend", "Bill", "Balance", "TopUp", "Payment", "Takings", "Wallet", "MarketWork"),
    "Agent": ("Message", "Cycle", "Detour", "Summary", "Compaction", "Memory"),
    "Access": ("User", "Token", "FailedLogin", "LogEntry"),
}
NAMES = {"PolicyVersion": "Policy", "Message": "Conversation", "User": "Logins", "LogEntry": "Changes"}


class Site(admin.AdminSite):
    site_header = site_title = "Proofherd"
    index_title = "Admin"

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(reverse("login", query={"next": request.GET.get("next", reverse("admin:index"))}))

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        if app_label:
            return apps
        left = {model["object_name"]: model for app in apps for model in app["models"]}
        for name in left.keys() & NAMES:
            left[name]["name"] = NAMES[name]
        sections = {title: [left.pop(name) for name in names if name in left] for title, names in SECTIONS.items()}
        sections["Logs"] = list(left.values())
        return [
            {"name": title, "app_label": title.lower(), "app_url": models[0]["admin_url"], "models": models}
            for title, models in sections.items()
            if models
        ]


class Config(AdminConfig):
    default_site = "proofherd.web.admin_site.Site"
