"""Logins, API tokens, and who changed what in the admin."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.html import format_html

from fleet import clock
from fleet.access.auth import is_operator, set_role
from fleet.admin.base import PartlyEditableAdmin, ReadOnlyAdmin, future
from fleet.admin.bulk import Question, bulk
from fleet.models import Role, Token

ROLES = [(Role.VIEWER.value, "Viewer: only looks"), (Role.OPERATOR.value, "Operator: changes anything, and spends")]

admin.site.unregister([User, Group])  # The role stands in for groups and permissions.


def _role(user: User) -> str:
    """As `role_of`, from groups that a list has already fetched."""
    operator = user.is_superuser or any(group.name == Role.OPERATOR for group in user.groups.all())
    return Role.OPERATOR.value if operator else Role.VIEWER.value


class NewLogin(UserCreationForm):  # type: ignore[type-arg]
    role = forms.ChoiceField(choices=ROLES, initial=Role.VIEWER.value)


class Login(forms.ModelForm):  # type: ignore[type-arg]
    role = forms.ChoiceField(choices=ROLES)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["role"] = _role(self.instance)


@admin.register(User)
class LoginAdmin(ReadOnlyAdmin, UserAdmin):  # type: ignore[type-arg]
    form, add_form = Login, NewLogin
    add_fieldsets = ((None, {"fields": ("username", "role", "password1", "password2")}),)
    list_display = ("username", "role", "is_active", "last_login", "date_joined")
    list_filter = ("is_active",)
    search_fields = ("username",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        fields = ("username", "role", "is_active", *["new_password"] * is_operator(request), "last_login")
        return ((None, {"fields": fields}),) if obj else self.add_fieldsets

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        own = ("role", "is_active") if obj == request.user else ()  # So that one operator is always left.
        return ("username", "new_password", "last_login", *own) if obj else ()

    def role(self, user: User) -> str:
        return _role(user)

    @admin.display(description="password")
    def new_password(self, user: User) -> str:
        return format_html('<a href="{}">Set a new one</a>', reverse("admin:auth_user_password_change", args=[user.pk]))

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if obj != request.user:
            set_role(obj, Role(form.cleaned_data["role"]))


class TokenForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        help_texts = {"expires_at": "In UTC. Leave it empty for no end."}

    def clean_expires_at(self) -> Any:
        if self.has_changed():
            future(self.cleaned_data["expires_at"])
        return self.cleaned_data["expires_at"]


def _revoke(token: Token, author: str, typed: dict[str, Any]) -> str:
    revoked = Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=clock.now())
    return "Revoked." if revoked else "It was already revoked."


@admin.register(Token)
class TokenAdmin(PartlyEditableAdmin):
    form = TokenForm
    editable = ("expires_at",)
    actions = (bulk("revoke", "Revoke", _revoke, Question, "Each stops working at once, for good."),)
    list_display = ("name", "role", "created_at", "expires_at", "revoked_at")
    list_filter = ("role", ("revoked_at", admin.EmptyFieldListFilter))
    search_fields = ("name",)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("name", "role", "expires_at", *["revoked_at"] * bool(obj))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return super().get_readonly_fields(request, obj) if obj else []

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
        else:
            obj.secret = obj.mint()

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        # Not a message, which would be stored in a cookie or the session.
        context = {**self.admin_site.each_context(request), "title": f"Token for {obj.name}", "secret": obj.secret}
        return render(request, "admin/fleet/token.html", context)


@admin.register(LogEntry)
class ChangeAdmin(ReadOnlyAdmin):
    fields = list_display = ("action_time", "user", "content_type", "object_repr", "change")
    list_filter = ("action_time", "action_flag")
    list_select_related = ("user", "content_type")
    search_fields = ("user__username", "object_repr", "change_message")

    def change(self, entry: LogEntry) -> str:
        return entry.get_change_message()
