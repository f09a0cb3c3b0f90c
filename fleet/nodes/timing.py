from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    """In real seconds."""

    tick: float = 1
    beat: float = 10  # between two signs of life of the host
    backoff: float = 2
    most_backoff: float = 60
    steady: float = 120  # A run this long resets the backoff, and shows that a node has started.
    direct_first: float = 120  # before Vast.ai's proxy gets its turn, since a link is never moved off it
    attach: float = 300  # Vast.ai may rewrite a rental's keys, so ours is attached again while dials fail.
    stagger: float = 15  # between the starts of two nodes, as each reads all the proof parameters
    greeting: float = 10  # for cuzk's first word to a node, whose gRPC gives up after 20
    settle: float = 2  # for a cut to end ssh, and again for a node to record its failures
    command: float = 60
    grace: float = 120  # for a node that is told to end while it sends a message
    farewell: float = 15  # how long `nodes` waits for that as it ends
