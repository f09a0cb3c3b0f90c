"""A list that can be downloaded as it stands, with its search, filters and order."""

from typing import Any

from django.contrib import messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.views.decorators.http import require_safe

from fleet.admin.base import ReadOnlyAdmin


class Exporting(ReadOnlyAdmin):
    change_list_template = "admin/past/change_list.html"

    def as_csv(self, rows: Any) -> HttpResponseBase:
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        name = f"{self.opts.app_label}_{self.opts.model_name}_csv"
        view = self.admin_site.admin_view(require_safe(self.export))
        return [path("export.csv", view, name=name), *super().get_urls()]

    def export(self, request: HttpRequest) -> Any:
        """A bad filter leads back to the list, since an empty file would pass for an answer."""
        try:
            page = self.get_changelist_instance(request)
        except IncorrectLookupParameters:
            messages.error(request, "Nothing was downloaded, because the address has a filter that this list lacks.")
            return redirect("./")
        if any(getattr(each, "error", "") for each in page.filter_specs):
            return redirect(f"./{page.get_query_string()}")
        return self.as_csv(page.queryset)
