from agent import summary
from agent.conversation import inbox
from fleet.models import Action, Halt
from tests.support.model import follow, text_of


def test_during_a_halt_only_a_message_calls_the_model_and_it_is_told(wanting, model):
    Halt.objects.create(created_at=wanting.clock.now(), author="ada")
    assert (wanting.run(minutes=40, every=20), model.requests) == ([], [])
    inbox.say("Why is nothing rented?", "bob", wanting.clock.now())
    model.script("Ada halted the fleet.")
    wanting.cycle()
    told = text_of(model.requests[-1])
    assert "- The fleet is halted, by ada." in told
    assert "- No step, since the fleet is halted." in told
    Halt.objects.update(ended_at=wanting.clock.now())
    model.default = follow
    assert [action.kind for action in wanting.run(minutes=5)] == ["launch"] * 3


def test_a_withdrawn_action_is_not_shown_as_refused():
    action = Action(kind="destroy", vast_id=1, actor="model", outcome="refused", withdrawn=True, reason="Idle.")
    assert summary.action_line(action).startswith("destroy instance 1, asked by the model: withdrawn.")
