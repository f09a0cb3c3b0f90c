"""Logins, API tokens, and who changed what in the admin."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import Group, User
from django.db.models import Max, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.html import format_html

from fleet import clock
from fleet.access.auth import is_operator, set_role
from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.bulk import Question, bulk
from fleet.admin.current import current
from fleet.admin.edited import EditedAdmin
from fleet.admin.served import ServedAdmin
from fleet.models import Role, Token
from fleet.operator.input_checks import Refused, to_come
from fleet.views import ends
from fleet.views.questions import Ask, check_version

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


def _working(tokens: Any, now: datetime) -> QuerySet[Token]:
    found: QuerySet[Token] = tokens.filter(Q(expires_at=None) | Q(expires_at__gt=now), revoked_at=None)
    return found


def _revoke(token: Token, author: str, typed: dict[str, Any]) -> str:
    revoked = Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=clock.now())
    return "Revoked." if revoked else "It was already revoked."


@admin.register(Token)
class TokenAdmin(EditedAdmin, ServedAdmin):
    editable = ("expires_at",)
    actions = (bulk("revoke", "Revoke", _revoke, Question, "Each stops working at once, for good."),)
    list_display = ("name", "role", "created_at", "expires_at", "revoked_at")
    list_filter = (current(current=("Working", _working)), "role")
    ordering = ("-id",)
    search_fields = ("name",)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("name", "role", "expires_at", *["revoked_at"] * bool(obj))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return super().get_readonly_fields(request, obj) if obj else []

    def version_of(self, token: Token | None) -> str:
        """The form for a new token holds the id of the latest one, so a token with a higher id was made since."""
        return str(token.expires_at if token else Token.objects.aggregate(latest=Max("id", default=0))["latest"])

    def serve(self, request: HttpRequest, row: Token | None, typed: dict[str, Any]) -> Token:
        if not row:
            made: Token = self._make(request, typed["name"], typed["role"], to_come(typed["expires_at"], clock.now()))
            return made
        if row.revoked_at:
            raise Refused("It is revoked for good. Make a new token.")
        if (end := ends.kept(typed["expires_at"], row.expires_at)) == row.expires_at:
            messages.info(request, "Nothing was changed.")
            return row
        to_come(end, clock.now())
        check_version(request, self.version_of(row), "its end", "", ends.worded(row.expires_at), ends.worded(end))
        row.expires_at = end
        row.save(update_fields=["expires_at"])
        messages.success(request, f"The token {row} now works {ends.worded(end)}.")
        return row

    def _make(self, request: HttpRequest, name: str, role: str, end: datetime | None) -> Any:
        """Raises Ask if this form has made its token already."""
        seen = request.POST.get("version", "")[:18]
        since = Token.objects.filter(id__gt=int(seen) if seen.isdecimal() else 0, revoked_at=None)
        if made := since.filter(name=name, role=role, expires_at=end).last():
            question = (
                f"The token {made} was already made, on {clock.shown(made.created_at)}, so no second one was. "
                "Its secret cannot be shown again. If you did not copy it, revoke it, and save again for a new one."
            )
            raise Ask(question, version=self.version_of(None))
        token: Any = Token(name=name, role=role, expires_at=end)
        token.secret = token.mint()
        return token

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
