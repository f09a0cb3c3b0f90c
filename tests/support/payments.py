"""Rows put straight into the simulated cluster's table of payments."""

COLUMNS = "provider_id request_cid payment_nonce payment_cumulative_amount payment_signature created_at"


def pay(herd, *rows, wallet=77, at=None):
    """Each row is a nonce and a running total, and perhaps its own date."""
    at = at or herd.clock.now()
    full = [(wallet, f"job{wallet}-{nonce}", nonce, str(total), b"", *(own or [at])) for nonce, total, *own in rows]
    herd.sim.db.insert("proofshare_provider_payments", COLUMNS, full)
