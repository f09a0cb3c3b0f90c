from datetime import timedelta

from fleet.models import Machine, Note
from fleet.operator import notes
from tests.fleet.admin.conftest import confirm
from tests.support.pages import login


def test_a_machines_page_signs_its_notes_and_leaves_alone_what_was_not_edited(herd, operator):
    now = herd.clock.now()
    kept, edited, gone = (notes.add(7, text, author="agent", by_operator=False, now=now) for text in "abc")
    Machine.objects.update(stance="avoid", failures=77)  # After the page was opened.
    form = {"stance": "neutral", "initial-stance": "neutral", "notes-TOTAL_FORMS": 4, "notes-INITIAL_FORMS": 3}
    for place, note in enumerate((kept, edited, gone)):
        form |= {
            f"notes-{place}-id": note.pk,
            f"notes-{place}-text": note.text,
            f"initial-notes-{place}-text": note.text,
        }
    form |= {"notes-1-text": "b\r\n2", "notes-2-archive": "on"}
    url = "/admin/fleet/machine/7/change/"
    assert "the limit is 2,000" in operator.post(url, {**form, "notes-3-text": "x" * 2001}).text
    operator.post(url, {**form, "notes-3-text": "<b>mine"})
    assert list(
        Note.objects.order_by("id").values_list("text", "author", "by_operator", "edited_by", "archived_by")
    ) == [
        ("a", "agent", False, "", ""),
        ("b\n2", "agent", False, "operator", ""),
        ("c", "agent", False, "", "operator"),
        ("<b>mine", "operator", True, "", ""),
    ]
    assert Machine.objects.values_list("stance", "stance_author").get() == ("avoid", "")
    assert "&lt;b&gt;mine" in login("viewer").get(url).text
    operator.post(
        url, {"stance": "blocked", "stance_author": "another", "notes-TOTAL_FORMS": 0, "notes-INITIAL_FORMS": 0}
    )
    assert Machine.objects.values_list("stance", "stance_author", "failures").get() == ("blocked", "operator", 77)


def test_a_block_needs_a_reason_and_an_end_that_is_to_come(herd, operator):
    rows, end = [Machine.objects.create(id=id) for id in (7, 8)], herd.clock.now() + timedelta(days=1)
    refused = confirm(operator, "block", rows, expires_at="2001-01-01T00:00")
    assert set(refused.context["form"].errors) == {"reason", "expires_at"}
    confirm(operator, "block", rows, reason="Slow.", expires_at=end.isoformat())
    stances = Machine.objects.values_list("stance", "stance_reason", "stance_author", "stance_expires_at")
    assert list(stances) == [("blocked", "Slow.", "operator", end)] * 2


def test_a_stances_reason_past_the_limit_is_refused_and_kept_in_the_form(operator):
    Machine.objects.create(id=1)
    form = {"stance": "avoid", "stance_reason": "x" * 1001, "notes-TOTAL_FORMS": 0, "notes-INITIAL_FORMS": 0}
    page = operator.post("/admin/fleet/machine/1/change/", form).text
    assert ("at most 1000" in page, "x" * 1001 in page, Machine.objects.get().stance) == (True, True, "neutral")
