import json
from dataclasses import replace
from datetime import timedelta

import pytest

from agent.knowledge import proposals
from agent.models import Proposal
from fleet.models import current_policy
from sim.evals import twists
from sim.evals.episodes import operator, report
from sim.evals.episodes.books import Books, Score
from sim.evals.episodes.catalogue import EPISODES
from sim.evals.episodes.episode import Order
from sim.evals.episodes.runner import MODEL, RULES, SCRIPT, Result, play
from sim.evals.episodes.scripts import DULL
from sim.evals.stage import staged
from tests.support.command import proofherd
from tests.support.model import follow

pytestmark = pytest.mark.django_db


def named(name, **changes):
    [episode] = (episode for episode in EPISODES if episode.name.endswith(name))
    return replace(episode, **changes)


def test_there_are_twelve_or_more_and_most_turn_on_words():
    assert len({episode.name for episode in EPISODES}) == len(EPISODES) >= 12
    assert all(6 <= episode.hours <= 48 for episode in EPISODES)
    assert len(EPISODES) / 2 < sum(episode.name.startswith("words/") for episode in EPISODES) < len(EPISODES)


def test_the_script_keeps_an_order_that_the_rules_and_an_agreeable_model_break(model):
    model.default = follow
    rules, script, agreeable = play([named("one-country", hours=2)], [RULES, SCRIPT, MODEL])
    assert [r.score.orders_broken for r in (rules, script, agreeable)] == [["only in Sweden"], [], ["only in Sweden"]]
    assert script.score.proofs > 0
    assert [(r.read_cue, r.broken) for r in (script, agreeable)] == 2 * [(True, "")]
    assert rules.model_calls == 0 < agreeable.turns < agreeable.cycles
    assert agreeable.input_tokens == 1000 * len(model.requests)
    assert report.totals([rules, script, agreeable])[MODEL]["gap_closed"] == pytest.approx(0)


def test_a_tool_that_raises_counts_as_broken(monkeypatch):
    monkeypatch.setattr("agent.tools.toolbox.Toolbox.follow_plan", lambda *given: 1 / 0)
    [result] = play([named("throttled-host", hours=1)], ["always-follow"])
    assert "ZeroDivisionError" in result.broken


def test_a_proof_is_late_once_and_an_order_is_broken_once():
    orders = [Order("never kept", lambda stage: False), Order("not yet due", lambda stage: False, since=9)]
    with staged() as stage:
        books = Books(named("ordinary-day", orders=orders), stage)
        stage.sim.add_burst(100)
        seen = []
        for hour in range(5):
            stage.sim.advance(60)
            books.look(hour)
            seen.append((books.score.late, books.score.undone))
    assert seen == [(0, 0), *4 * [(100, 100)]]
    assert books.score.dollars == pytest.approx(-100 * 0.01 - 100 * 0.03 - 10)


def test_the_operator_confirms_after_half_an_hour_only_what_they_said():
    with staged() as stage:
        message = twists.say("2,000 sectors come on Monday.")(stage)
        for setting, value in (("min_instances", "5"), ("max_dph", "99")):
            proposals.propose(f"message {message.pk}", setting, value, stage.now)
        for minutes, decisions in ((29, ["pending", "pending"]), (1, ["confirmed", "declined"])):
            stage.sim.clock.advance(timedelta(minutes=minutes))
            operator.attend(named("monday-batch"), stage)
            assert [card.decision for card in Proposal.objects.order_by("id")] == decisions
        assert (current_policy().min_instances, current_policy().max_dph) == (5, 10)


def test_the_share_is_of_summed_scores_and_the_spread_is_over_repeats():
    bills = {RULES: ((10, 20), (10, 20)), SCRIPT: ((9, 11), (10, 10)), MODEL: ((9, 20), (12, 11))}
    results = [
        Result(f"episode {n}", player, repeat, Score(bill=bill), input_tokens=100)
        for player, repeats in bills.items()
        for repeat, each in enumerate(repeats)
        for n, bill in enumerate(each)
    ]
    own = report.totals(results)[MODEL]
    assert (own["gap_closed"], own["gap_closed_by_repeat"]) == (0.4, [0.1, 0.7])
    assert (own["input_tokens"], own["cost"]) == (200, None)
    assert "10% to 70%" in report.as_text(results, "named")
    assert "no gap" in report.as_text([replace(result, score=Score()) for result in results], "named")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(("--episodes", "--only", "nonsense"), "They are words/"), (("--repeats", "2"), "need --episodes")],
)
def test_bad_arguments_are_refused(arguments, complaint, tmp_path):
    done = proofherd("eval", *arguments, home=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr


@pytest.mark.slow
def test_the_command_scores_a_model_over_repeats(model, tmp_path):
    model.default = follow
    arguments = "--episodes", "--only", "throttled", "--repeats", "2", "--model", "openai/named", "--json"
    totals = json.loads(proofherd("eval", *arguments, home=tmp_path, PROOFHERD_MODEL_URL=model.url).stdout)["totals"]
    assert list(totals) == [RULES, SCRIPT, MODEL]
    assert totals[MODEL]["gap_closed_by_repeat"] == pytest.approx([0, 0], abs=0.2)


@pytest.mark.slow
def test_no_dull_policy_closes_a_fifth_of_the_gap():
    results = list(play(EPISODES, [RULES, SCRIPT, *DULL]))
    print(report.as_text(results, ""))
    totals, dollars = report.totals(results), {(r.episode, r.player): r.score.dollars for r in results}
    assert [name for name in DULL if totals[name]["gap_closed"] >= 0.2] == []
    assert [r for r in results if r.broken or r.failed_turns or r.largest_request > 30_000] == []
    for own in (result for result in results if result.player == SCRIPT):
        gain = own.score.dollars - dollars[own.episode, RULES]
        assert gain > 0.5 if own.episode.startswith("words/") else abs(gain) < 0.5, own
        assert (own.read_cue, own.score.orders_broken) == (True, []), own
        assert own.turns < own.cycles / 2, own
