"""Whose fault a failed attempt was, judged from Curio's error text."""

from curio.types import Blame

PREEMPTED = "preempted"
NOT_A_FAILURE = "non-failing error: "
NO_DIAL = "connecting to cuzk daemon"
NO_STORAGE = ("failed to generate vanilla proof", "read snap vanilla proof")

# Messages nest, so the first phrase found wins: a bad input can surface as a GPU error or an exit status.
PHRASES: tuple[tuple[Blame, tuple[str, ...]], ...] = (
    # cuzk reports these as a failure to parse the input.
    (Blame.MACHINE, ("SRS param file not found", "insufficient memory budget")),
    (
        Blame.BAD_PROOF,
        (
            "PoRep proof self-check failed",
            "cuzk porep proof failed to validate",
            "porep failed to validate",
            "proof check failed: invalid proof",
            "invalid UpdateProof",
            "cuzk returned empty proof bytes",
            "failed to verify proof",
            "failed to verify cuzk proof",
            "failed to verify UpdateProof",
        ),
    ),
    (
        Blame.INPUT,
        (
            "failed to unmarshal request",
            "failed to parse request cid",
            "unknown proof request type",
            "invalid registered proof",
            "C1 parse failed",
            "SnapDeals parse failed",
            "parse panicked",
        ),
    ),
    (
        Blame.CLUSTER,
        (
            "no task found",
            "failed to fetch task",
            "failed to store proof",
            "redacted db error",
            "expected 1 sector params",
            "failed to get chain head",
            "failed to get randomness",
            *NO_STORAGE,
            PREEMPTED,
        ),
    ),
    (
        Blame.NETWORK,
        ("failed to get proof", "failed to poll work", "failed to create work ask", "failed to respond to work"),
    ),
    (
        Blame.MACHINE,
        (
            NO_DIAL,
            "cuzk proof timed out",
            "failed to load SRS",
            "GPU prove start failed",
            "GPU prove finish failed",
            "GPU prove failed",
            "GPU task panicked",
            "GPU start panicked",
            "synthesis panicked",
            "synthesis failed",
            "signal: killed",
            "exit status",
        ),
    ),
)
# Any gRPC peer can give these codes; they blame the machine only on a call to its own cuzk daemon.
CUZK_CALL = "cuzk Prove RPC"
CUZK_DOWN = ("code = Unavailable", "code = DeadlineExceeded")
OUT_OF_REACH = (NO_DIAL, f"{CUZK_CALL}: {CUZK_DOWN[0]}")  # A dead cuzk and a cut link to it give the same errors.


def blame(error_text: str) -> tuple[Blame | None, str]:
    """The blame and the phrase that decided it. A success or a preemption blames nobody."""
    if not error_text or error_text.startswith(NOT_A_FAILURE):
        return None, ""
    if error_text == PREEMPTED:
        return None, PREEMPTED
    for party, phrases in PHRASES:
        for phrase in phrases:
            if phrase in error_text:
                return party, phrase
    reply = error_text.partition(CUZK_CALL)[2]
    for code in CUZK_DOWN:
        if code in reply:
            return Blame.MACHINE, f"{CUZK_CALL}: {code}"
    return Blame.UNKNOWN, ""
