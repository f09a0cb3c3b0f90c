from agent import tasks
from agent.conversation import inbox
from fleet.models import Status


def test_a_second_beats_tick_is_skipped_unless_a_message_waits_and_a_wake_never_is(idle):
    def ran(**tick):
        Status.set(cycled_at=None)
        tasks.cycle(**tick)
        return bool(Status.get().cycled_at)

    assert [ran(every=300), ran(every=300), ran()] == [True, False, True]
    inbox.say("Hello?", "ada", idle.clock.now())
    assert (ran(every=300), inbox.waiting().exists(), ran(every=300)) == (True, False, False)
