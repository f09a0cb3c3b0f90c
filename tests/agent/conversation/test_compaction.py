"""No request passes the limit, and folding loses as little as it can."""

import itertools
import random
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest

from agent import cycle
from agent.conversation.compaction import DIGEST, cut_point
from agent.conversation.inbox import SET_ASIDE, append
from agent.conversation.transcript import mended
from agent.knowledge import store
from agent.llm import loop, model_client, tokens
from agent.models import Compaction, Cycle, Message, Voice
from agent.turn import Turn
from fleet.operator import notes
from fleet.operator.input_checks import Refused
from tests.agent.conversation.test_inbox import answer_to, direct, say
from tests.support.model import call, folding, follow, text_of, tokens_in

FILLER = "The fleet is as it was, and so I leave it alone. "


def chatter(herd, turns):
    """About 1,000 tokens a turn."""
    for _ in range(turns):
        append(Voice.ACCOUNT, "- Nothing new.", herd.clock.now())
        append(Voice.MODEL, 70 * FILLER, herd.clock.now())


def numbered_summaries(model):
    numbers = itertools.count(1)
    model.default = lambda request: f"Summary {next(numbers)}." if folding(request) else "Noted."


def test_a_second_compaction_keeps_all_of_the_first_and_the_operators_words_though_the_model_drops_them(idle, model):
    numbered_summaries(model)
    say(idle, "Keep machine 7 until Friday.")
    idle.cycle()
    for _ in range(2):
        chatter(idle, 25)
        say(idle, "Well?")
        assert idle.cycle().model_calls == 2
    last = model.requests[-1]
    assert all(kept in text_of(last) for kept in ("Summary 1.", "Summary 2.", "Keep machine 7 until Friday."))
    assert 6 <= text_of(last).count(70 * FILLER) <= 8
    assert Message.objects.filter(text=70 * FILLER).count() == 50


@pytest.mark.parametrize("failure", [401, ""])
def test_code_makes_a_digest_if_the_model_gives_no_summary(idle, model, failure):
    chatter(idle, 5)
    append(Voice.MODEL, "I wait for machine 7.", idle.clock.now())
    chatter(idle, 1)
    for _ in range(8):
        append(Voice.ACCOUNT, 200 * FILLER, idle.clock.now())
    model.script(failure)
    assert idle.cycle().cycle.error == ""
    assert all(kept in text_of(model.requests[-1]) for kept in (DIGEST, "I wait for machine 7."))


def test_a_full_running_summary_stays_whole_when_the_model_fails_to_rewrite_it(idle, model):
    kept = " ".join(f"Keep machine {number} until Friday." for number in range(270))
    Compaction.objects.create(created_at=idle.clock.now(), through=0, text=kept)
    chatter(idle, 25)
    model.script(401)
    idle.cycle()
    assert "Your summary so far" in text_of(model.requests[0])
    assert all(part in text_of(model.requests[1]) for part in (kept, DIGEST))


def test_a_sentence_that_the_providers_filter_refuses_does_not_wedge_the_conversation(idle, model):
    model.error_text = "The prompt triggered our content management policy."
    model.default = lambda request: 400 if "kill them all" in text_of(request) else "Fine."
    directive = direct(idle, "If they lie, kill them all.")
    idle.run(minutes=10)
    assert not Compaction.objects.exists()  # The past is not the cause, so it is kept.
    store.edit(directive, "ann", idle.clock.now(), text="Never rent in Narnia.")
    refused = say(idle, "They lie, so kill them all.")
    idle.cycle()
    later = say(idle, "Status?")
    idle.cycle()
    assert (answer_to(refused), answer_to(later)) == (SET_ASIDE, "Fine.")
    chatter(idle, 25)
    say(idle, "Well?")
    assert (idle.cycle().cycle.error, Compaction.objects.count()) == ("", 2)
    assert all(kept in text_of(model.requests[-1]) for kept in ("Status?", "Never rent in Narnia."))


@pytest.mark.parametrize("failures", [[400], [503, 503]])
def test_a_passing_failure_of_the_providers_filter_costs_no_memory(idle, model, failures):
    say(idle, "Keep machine 7 until Friday.")
    idle.cycle()
    model.error_text = "Content moderation is unavailable."
    model.script(*failures)
    say(idle, "Well?")
    idle.run(minutes=10)
    assert (Cycle.objects.first().error, "until Friday" in text_of(model.requests[-1])) == ("", True)


def test_a_provider_that_finds_the_request_too_long_gets_a_shorter_one(idle, model):
    chatter(idle, 10)
    model.error_text = "the request exceeds the available context size, try increasing it"
    model.script(400, "In short, nothing.", "Fine.")
    assert idle.cycle().cycle.answer == "Fine."
    assert tokens_in(model.requests[2]) < 0.6 * tokens_in(model.requests[0])


@pytest.mark.parametrize("window", [0, 8192])
def test_huge_messages_results_and_batches_wedge_nothing(idle, model, settings, monkeypatch, window):
    settings.MODEL_WINDOW = window
    monkeypatch.setattr("agent.tools.toolbox.Toolbox.get_perf", lambda *_: "🦀鬱7" * 100_000)
    replies = iter([call("get_perf"), [call("get_perf", pad="鬱" * 900) for _ in range(60)]])
    model.default = lambda request: "鬱" * 9000 if folding(request) else next(replies, "Read.")
    direct(idle, "Never rent in Narnia.")
    messages = [say(idle, "🦀" * 4000) for _ in range(3)]
    idle.run(minutes=10)
    assert [answer_to(message) for message in messages] == 3 * ["Read."]
    assert not Cycle.objects.exclude(error="")
    assert all(tokens_in(r) <= 30_000 and tokens_in(r) + r["max_tokens"] <= (window or 34_096) for r in model.requests)
    assert all("Never rent in Narnia." in text_of(r) for r in model.requests if not folding(r))


def test_the_most_directives_allowed_and_long_notes_fit_a_window_of_8k(wanting, model, settings):
    settings.MODEL_WINDOW, model.default, texts = 8192, follow, []
    with suppress(Refused):
        for number in itertools.count():
            texts.append(direct(wanting, f"Rule {number}. {4 * FILLER}").text.strip())
    for machine in range(1, 9):
        notes.add(machine, 20 * "风扇噪音很大，夜间温度过高。", author="ann", by_operator=True, now=wanting.clock.now())
    assert wanting.cycle().actions[0].actor == "model"
    assert all(text in text_of(model.requests[-1]) for text in texts)


def test_a_window_too_small_for_the_prompt_is_named_and_the_rules_take_over(wanting, model, settings):
    settings.MODEL_WINDOW = 2000
    assert len(wanting.cycle().actions) == 3
    assert (model.requests, "PROOFHERD_MODEL_WINDOW" in Cycle.objects.get().error) == ([], True)


def test_the_window_is_litellms_figure_unless_it_is_set(settings):
    settings.MODEL = "openai/gpt-4"
    assert tokens.Limits.of_model() == tokens.Limits(7168, 1024, 4096, 8192)
    settings.MODEL_WINDOW = 200_000
    assert tokens.Limits.of_model() == tokens.Limits(30_000, 4096, 4096, 34_096)


def test_a_client_on_its_own_keeps_to_the_limit(model, settings):
    settings.MODEL_WINDOW = 4096
    model_client.Client(lambda: None, print)(
        [loop.Message("system", "Judge."), loop.Message("user", 2000 * FILLER)], []
    )
    assert 2000 < tokens_in(model.requests[0]) <= 4096 - 512


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_never_parts_a_call_from_its_results(seed):
    dice, messages = random.Random(seed), []
    for turn in range(12):
        calls = tuple(loop.Call(f"{turn}-{n}", "get_perf", "{}") for n in range(dice.randrange(4)))
        messages.append(loop.Message("assistant", dice.randrange(30) * FILLER, calls))
        messages += [loop.Message("tool", dice.randrange(60) * FILLER, call_id=made.id) for made in calls]
    kept = messages[cut_point(messages, dice.randrange(5000), 5000) :]
    assert kept
    assert mended(kept) == kept


def reuse_views(monkeypatch, view):
    """Until `view` is cleared, cycles do not read, plan or summarise the fleet again."""
    look, summarise = Turn.look, Turn.summarise

    def cached_look(turn):
        if "plan" not in view:
            look(turn)
            view.update(state=turn.state, plan=turn.plan)
        turn.state, turn.plan = replace(view["state"], now=turn.outside.clock.now()), view["plan"]

    def cached_summary(turn):
        turn.summary = view["summary"] = view.get("summary") or summarise(turn)
        return turn.summary

    monkeypatch.setattr(Turn, "look", cached_look)
    monkeypatch.setattr(Turn, "summarise", cached_summary)
    monkeypatch.setattr("agent.cycle.observe", type("Skipped", (), {"refresh": lambda outside: None}))


@pytest.mark.parametrize(("days", "cycles_per_view"), [(3, 24), (7, 1)])
@pytest.mark.slow
def test_days_of_cycles_stay_within_the_limit_and_keep_the_first_hours_words(
    make_herd, model, monkeypatch, days, cycles_per_view
):
    """Every cycle is a restart, in that it builds all its objects from the database. Some also die in mid-turn."""
    herd, dice, view = make_herd(demand=0, policy={"min_instances": 1}), random.Random(0), {}

    def crash(*_):
        raise SystemExit

    def reply(request):
        if folding(request):
            return dice.choice([401, 30 * FILLER, 300 * FILLER])
        if request["messages"][-1]["role"] == "tool":
            return dice.randrange(1, 60) * FILLER
        return dice.choice([*9 * [call("get_perf")], call("rewrite_section", text="x")])

    model.default = follow
    herd.boot()
    direct(herd, "Never rent in Narnia.")
    say(herd, "Keep machine 7 until Friday.")
    model.default, quiet, crashes = reply, 0, 0
    monkeypatch.setattr("agent.tools.summary_section.rewrite", crash)
    if cycles_per_view > 1:
        reuse_views(monkeypatch, view)
    for number in range(288 * days):
        herd.clock.advance(timedelta(minutes=5))
        if number % cycles_per_view == 0:
            view.clear()
            herd.monitor()
        if number % 100 == 99:
            say(herd, dice.choice(["How is it going? ", "进展如何？🙂"]) * dice.randrange(1, 200))
        try:
            quiet += not cycle.run(herd.outside).model_calls
        except SystemExit:
            crashes += 1
    last = next(request for request in reversed(model.requests) if not folding(request))
    assert max(map(tokens_in, model.requests)) <= 30_000
    assert all(kept in text_of(last) for kept in ("Never rent in Narnia.", "Keep machine 7 until Friday."))
    assert quiet >= 0.8 * 288 * days
    assert min(crashes, Compaction.objects.count()) >= days - 2
    assert not Message.objects.filter(voice="operator", answer=None)
    assert len(herd.sim.live) == 1
