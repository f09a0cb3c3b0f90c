import pytest

from curio import Blame, blame

CUZK = "error: failed to compute proof: cuzk porep prove failed: "


@pytest.mark.parametrize(
    ("text", "party", "cause"),
    [
        ("", None, ""),
        ("non-failing error: exit status 1", None, ""),
        ("preempted", None, "preempted"),
        ("unspecified error", Blame.UNKNOWN, ""),
        (f"{CUZK}cuzk Prove RPC: rpc error: code = Unavailable", Blame.MACHINE, "cuzk Prove RPC: code = Unavailable"),
        (f"{CUZK}cuzk Prove RPC: rpc error: code = InvalidArgument", Blame.UNKNOWN, ""),
        ("error: rpc error: code = Unavailable", Blame.UNKNOWN, ""),
        (f"{CUZK}cuzk proof failed: GPU prove failed: 2", Blame.MACHINE, "GPU prove failed"),
        (f"{CUZK}cuzk proof failed: synthesis panicked: C1 parse failed", Blame.INPUT, "C1 parse failed"),
        (f"{CUZK}GPU prove failed: PoRep proof self-check failed", Blame.BAD_PROOF, "PoRep proof self-check failed"),
        ("error: failed to compute seal proof: exit status 134", Blame.MACHINE, "exit status"),
        ("error: failed to generate vanilla proof: exit status 1", Blame.CLUSTER, "failed to generate vanilla proof"),
        ("error: failed to get proof: connection refused", Blame.NETWORK, "failed to get proof"),
    ],
)
def test_the_most_specific_phrase_decides_the_blame(text, party, cause):
    assert blame(text) == (party, cause)
