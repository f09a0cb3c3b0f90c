"""One machine's notes, as a fragment that any page can embed."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from fleet import clock
from fleet.access.auth import who
from fleet.models import Note
from fleet.operator import notes
from fleet.operator.input_checks import LARGEST_ID, Invalid, check_machine_id
from fleet.rules.words import counted
from fleet.views.replies import change, page_of, reading

ORDER = ("-by_operator", "-id")


@reading
def of_machine(request: HttpRequest, machine_id: int) -> HttpResponse:
    if not 1 <= machine_id <= LARGEST_ID:
        raise Http404
    page = page_of(request, Note.objects.in_force(clock.now()).filter(machine=machine_id).order_by(*ORDER))
    return render(request, "fleet/machine_notes.html", {"machine_id": machine_id, "notes": page})


@change
def add(request: HttpRequest) -> str:
    typed = request.POST.get("machine", "").strip().lstrip("#").replace(",", "")
    if not typed.isdecimal() or len(typed) > len(str(LARGEST_ID)):
        raise Invalid("A machine id is a whole number, like 12345.")
    notes.add(int(typed), request.POST.get("text", ""), author=who(request).name, by_operator=True, now=clock.now())
    return "Note added."


@change
def edit(request: HttpRequest, note_id: int) -> str:
    notes.edit(get_object_or_404(Note, pk=note_id), request.POST.get("text", ""), who(request).name, clock.now())
    return "Note saved."


@change
def delete(request: HttpRequest, note_id: int) -> str:
    notes.delete(get_object_or_404(Note, pk=note_id), who(request).name, clock.now())
    return "Note archived."


@change
def clear(request: HttpRequest, machine_id: int) -> str:
    check_machine_id(machine_id)
    return f"Archived {counted(notes.clear(machine_id, who(request).name, clock.now()), 'note')}."
