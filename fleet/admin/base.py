"""Who may do what in the admin: staff look, operators change, and nobody deletes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.http import HttpRequest

from fleet.auth import role_of
from fleet.models import Role
from fleet.templatetags import figures

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin


def is_operator(request: HttpRequest) -> bool:
    return role_of(request.user) == Role.OPERATOR


def column(name: str, title: str, show: Callable[[Any], str] = figures.dollars, sorts: bool = True) -> Any:
    return admin.display(description=title, ordering=name if sorts else None)(lambda row: show(getattr(row, name)))


class ReadOnlyAdmin(ModelAdmin):
    list_per_page = 50

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class PartlyEditableAdmin(ReadOnlyAdmin):
    """An operator may change the fields in `editable`. Only those are saved, since the monitor writes the others."""

    editable: tuple[str, ...] = ()

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [field.name for field in self.opts.fields if field.editable and field.name not in self.editable]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save(update_fields=form.changed_data)
