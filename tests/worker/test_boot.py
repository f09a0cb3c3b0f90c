import pytest

from worker.boot import PARAMS_BYTES, hourly_rate, progress_of


@pytest.mark.parametrize(("failed", "rate"), [(0, 84.72), (1, None)])
def test_a_benchmark_is_read_per_hour_and_counts_only_with_no_failed_proof(failed, rate):
    lines = ["=== Batch Summary ===", f"failed:        {failed}", "throughput:    1.412 proofs/min (42.5s/proof)"]
    assert hourly_rate(lines) == rate
    assert hourly_rate(lines[:2]) is None


def test_progress_still_grows_when_the_download_is_larger_than_expected():
    shares = [progress_of(PARAMS_BYTES * percent // 100) for percent in range(200)]
    assert shares == sorted(set(shares))
    assert (shares[0], shares[50]) == (0, 0.5)
    assert shares[-1] < 1
