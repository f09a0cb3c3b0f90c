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


@pytest.mark.parametrize(
    ("party", "texts"),
    [
        (Blame.MACHINE, "cuzk Prove RPC: code = DeadlineExceeded|connecting to cuzk daemon|cuzk proof timed out"),
        (Blame.MACHINE, "GPU prove start failed|GPU prove finish failed|GPU task panicked|GPU start panicked"),
        (Blame.MACHINE, "synthesis panicked|synthesis failed|failed to load SRS|signal: killed"),
        (Blame.MACHINE, "C1 parse failed: SRS param file not found|C1 parse failed: insufficient memory budget"),
        (Blame.BAD_PROOF, "porep failed to validate|cuzk porep proof failed to validate|invalid UpdateProof"),
        (Blame.BAD_PROOF, "proof check failed: invalid proof|cuzk returned empty proof bytes|failed to verify proof"),
        (Blame.BAD_PROOF, "failed to verify cuzk proof|failed to verify UpdateProof"),
        (Blame.INPUT, "failed to unmarshal request|failed to parse request cid|unknown proof request type"),
        (Blame.INPUT, "invalid registered proof|SnapDeals parse failed|parse panicked"),
        (Blame.CLUSTER, "no task found|failed to fetch task|failed to store proof|redacted db error"),
        (Blame.CLUSTER, "expected 1 sector params|failed to get chain head|failed to get randomness"),
        (Blame.CLUSTER, "read snap vanilla proof"),
        (Blame.NETWORK, "failed to poll work|failed to create work ask|failed to respond to work"),
    ],
)
def test_every_other_known_error_has_its_blame(party, texts):
    assert {blame(f"{CUZK}{text}")[0] for text in texts.split("|")} == {party}
