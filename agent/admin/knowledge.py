"""Directives, lessons and proposals."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html_join
from django.views.decorators.http import require_POST

from agent.knowledge import effects, enforcement, proposals, receipts, store
from agent.models import Decision, Knowledge, Proposal
from agent.views.steering import rewrite
from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin, excerpt
from fleet.admin.current import current
from fleet.admin.edited import EditedAdmin
from fleet.admin.notes import written_by
from fleet.admin.served import ServedAdmin
from fleet.gate.problems import PROBLEMS
from fleet.views import ends
from fleet.views.replies import Receipt

DECISIONS = {"confirm": proposals.confirm, "decline": proposals.decline}


class KnowledgeForm(forms.ModelForm):  # type: ignore[type-arg]
    enforcement = forms.ChoiceField(
        choices=[("", "---"), (store.KEEP, "Keep it as it is"), (store.END, "End it")],
        required=False,
        help_text="It is enforced. If you change its words, say what becomes of that.",
    )


def _tell(request: HttpRequest, receipt: Receipt) -> None:
    messages.add_message(request, messages.SUCCESS if receipt.done else messages.WARNING, receipt.text)


@admin.register(Knowledge)
class KnowledgeAdmin(EditedAdmin, ServedAdmin):
    form = KnowledgeForm
    editable = ("text", "expires_at")
    actions = ("retire",)
    list_display = ("name", excerpt("text"), written_by, "standing", "expires_at", "about")
    list_filter = (
        current(
            current=("Current", lambda rows, now: rows.current(now)),
            waiting=("Waiting for room", lambda rows, now: rows.current(now).filter(waiting=True)),
        ),
        "by_operator",
    )
    labels = {"about": "feedback on", "expires_at": "ends", "waiting": "waiting for room"}
    search_fields = ("text", "author", "edited_by")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        if not obj:
            return self.editable
        asks = is_operator(request) and obj.pk in enforcement.enforcing(clock.now())
        return [name for name in super().get_fields(request, obj) if asks or name != "enforcement"]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        page, enforcing = super().get_changelist_instance(request), enforcement.enforcing(clock.now())
        for entry in page.result_list:
            entry.enforced = entry.pk in enforcing
        return page

    @admin.display(description="entry", ordering="id")
    def name(self, entry: Knowledge) -> str:
        return str(entry).capitalize()

    def console_path(self, entry: Knowledge) -> str:
        return "/activity/knowledge"

    def standing(self, entry: Any) -> str:
        state: str = entry.state(clock.now())
        if state == "in_force":
            return "enforced" if entry.enforced else "advisory"
        return "waiting for room" if state == "waiting" else state

    def serve(self, request: HttpRequest, row: Knowledge | None, typed: dict[str, Any]) -> Knowledge:
        if row:
            _tell(request, rewrite(request, row, typed["text"], ends.kept(typed["expires_at"], row.expires_at)))
            return row
        entry, new = store.add_once(typed["text"], request.user.get_username(), clock.now(), typed["expires_at"])
        messages.success(request, receipts.added(entry, new))
        return entry

    @admin.action(description="Retire", permissions=["change"])
    def retire(self, request: HttpRequest, chosen: QuerySet[Knowledge]) -> None:
        for entry in chosen:
            _tell(request, receipts.retire(entry, request.user.get_username(), clock.now()))


@admin.register(Proposal)
class ProposalAdmin(ReadOnlyAdmin):
    list_filter = (
        current(waiting=("Waiting for you", lambda rows, now: rows.filter(pk__in=proposals.pending(now)))),
        *("decision", "setting"),
    )
    list_select_related = ("directive", "message")
    search_fields = ("change", "directive__text", "message__text")

    def get_list_display(self, request: HttpRequest) -> Any:
        return ("__str__", "words", "effect", "decision", "decided_by", *["decide"] * is_operator(request))

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        page = super().get_changelist_instance(request)
        standing = effects.Standing(page.result_list, clock.now())
        for proposal in page.result_list:
            proposal.standing = standing
        return page

    def words(self, proposal: Proposal) -> str:
        return proposal.source.text

    def effect(self, proposal: Any) -> str:
        then = proposal.facts.get("effect", "") * (proposal.decision == Decision.PENDING)
        return f"{effects.preview(proposal, proposal.standing)} {then}".strip()

    def decide(self, proposal: Proposal) -> str:
        words = DECISIONS if proposal.decision == Decision.PENDING else ()
        buttons = ((reverse("admin:agent_proposal_decide", args=(proposal.pk, word)), word.title()) for word in words)
        return format_html_join(" ", '<button class="button" formaction="{}">{}</button>', buttons)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self._decide))
        return [path("<int:key>/decide/<word>", view, name="agent_proposal_decide"), *super().get_urls()]

    def _decide(self, request: HttpRequest, key: int, word: str) -> HttpResponse:
        if not is_operator(request) or word not in DECISIONS:
            raise PermissionDenied
        try:
            proposal = DECISIONS[word](get_object_or_404(Proposal, pk=key), request.user.get_username(), clock.now())
            self.message_user(request, f"{proposal.decision.capitalize()}: {proposal.change}")
        except PROBLEMS as error:
            self.message_user(request, str(error), messages.ERROR)
        return redirect("admin:agent_proposal_changelist")
