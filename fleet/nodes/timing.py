from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    """The intervals and timeouts of `nodes`, in real seconds."""

    tick: float = 1
    beat: float = 10  # the time between the host's signs of life
    backoff: float = 2
    most_backoff: float = 60
    steady: float = 120  # A run this long resets the backoff, and shows that a node has started.
    direct_first: float = 120  # how long to try only the direct route, since a link never moves off Vast.ai's proxy
    attach: float = 300  # Vast.ai may rewrite a rental's keys, so ours is attached again while dials fail.
    stagger: float = 15  # the gap between the starts of two nodes, since each reads all the proof parameters
    greeting: float = 10  # how long to wait for cuzk to greet a node, whose gRPC gives up after 20
    settle: float = 2  # how long a cut takes to end ssh, and how long a node gets to record its failures
    command: float = 60
    grace: float = 120  # how long a program gets to end before it is killed; a node may be sending a message
    farewell: float = 15  # how long `nodes` waits for its programs to end when it exits
