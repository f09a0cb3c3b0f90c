"""Writes the simulated proof market to Curio's tables, and serves its part of the web RPC and its public price."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from curio.reader import atto
from curio.types import ATTO
from sim.cluster import Cluster
from sim.curio_db import ClusterDb
from sim.proof_market import NANO, OLD_WALLET, OPENING_NONCE, OPENING_TOTAL, Job, Paid
from sim.wire import Reply

PRICE_PATH = "/v0/proofs/client/current-price"
DAY = 24 * 60
QUEUE_KEPT_MINUTES = 2 * DAY
LATE_EVERY, MISSING_EVERY = 13, 1013  # A payment's row comes late, or never, once in this many nonces.
FEE = (1, 5)
QUEUE = "service_id obtained_at request_cid compute_task_id compute_done submit_done was_pow"
PAYMENTS = "provider_id request_cid payment_nonce payment_cumulative_amount payment_signature created_at"
SETTLEMENTS = "provider_id payment_nonce settled_at settle_message_cid"


class MarketTables:
    """Writes each finished row once, since there are many. `ClusterTables` mirrors the `unsubmitted` ones."""

    def __init__(self, cluster: Cluster, db: ClusterDb, at: Callable[[float], datetime]) -> None:
        self.cluster, self.market, self.db, self._at = cluster, cluster.market, db, at
        self._jobs = self._payments = self._settlements = self._step = 0  # written so far
        self._late: list[Paid] = []
        db.execute("DELETE FROM proofshare_meta", ())
        selling = cluster.settings.market
        meta = (True, OLD_WALLET, str(self.market.ask)) if selling else (False, None, "0")
        db.insert("proofshare_meta", "singleton enabled wallet pprice", [(True, *meta)])
        if selling:
            opening = (int(OLD_WALLET[2:]), "bafyold", OPENING_NONCE, str(OPENING_TOTAL), b"", at(-30 * DAY))
            db.insert("proofshare_provider_payments", PAYMENTS, [opening])

    def read_meta(self) -> None:
        for enabled, wallet, ask in self.db.rows("SELECT enabled, wallet, pprice FROM proofshare_meta"):
            market = self.market
            market.enabled, market.wallet, market.ask = bool(enabled and wallet), wallet or OLD_WALLET, atto(ask) or 0

    def set_meta(self, enabled: bool, wallet: str, ask: int) -> None:
        self.db.execute(
            "UPDATE proofshare_meta SET enabled = %s, wallet = %s, pprice = %s", [enabled, wallet, str(ask)]
        )
        self.read_meta()

    def unsubmitted(self) -> dict[int, tuple[Any, ...]]:
        fetched = {t.id: (self._at(t.posted), f"bafy{t.id}", t.id, False, False) for t in self.cluster.proofs}
        return fetched | {job.id: (*self._job(job)[1:], None, True, False) for job in self.market.computed}

    @property
    def behind(self) -> bool:
        return self.cluster.settings.market and self._step < self.cluster.world.steps

    def write(self) -> None:
        market, db, world = self.market, self.db, self.cluster.world
        done = [(*self._job(job), None, True, True, job.challenge) for job in market.submitted[self._jobs :]]
        db.insert("proofshare_queue", QUEUE, done)
        if any(node.live for node in self.cluster.nodes.values()):
            oldest = self._at(world.now - QUEUE_KEPT_MINUTES)
            db.execute("DELETE FROM proofshare_queue WHERE submit_done AND obtained_at < %s", [oldest])
        # Only a row with a later one from its wallet may be late or missing, so the totals are never behind.
        new = market.payments[self._payments :]
        last = {paid.wallet: paid for paid in new}
        kept = [paid for paid in new if paid.nonce % MISSING_EVERY or paid is last[paid.wallet]]
        late = [paid for paid in kept if not paid.nonce % LATE_EVERY and paid is not last[paid.wallet]]
        rows = [self._payment(paid) for paid in self._late + kept if paid not in late]
        db.insert("proofshare_provider_payments", PAYMENTS, rows)
        settled = [(w, n, self._at(at), f"bafysettle{n}") for w, n, at in market.settlements[self._settlements :]]
        db.insert("proofshare_provider_payments_settlement", SETTLEMENTS, settled)
        self._jobs, self._payments = len(market.submitted), len(market.payments)
        self._settlements, self._late, self._step = len(market.settlements), late, world.steps

    def _job(self, job: Job) -> tuple[int, datetime, str]:
        return job.id, self._at(job.obtained), f"bafy{job.id}"

    def _payment(self, paid: Paid) -> tuple[Any, ...]:
        return paid.wallet, f"bafy{paid.job.id}", paid.nonce, str(paid.total), b"", self._at(paid.at)

    def call(self, method: str, params: list[Any]) -> Any:
        """Raises ValueError for wrong parameters."""
        market = self.market
        match method, params:
            case "PSGetMeta", []:
                self.read_meta()
                return {"enabled": market.enabled, "wallet": market.wallet, "price": f"{Decimal(market.ask) / ATTO:f}"}
            case "PSSetMeta", [bool(enabled), str(wallet), str(fil)] if fil.replace(".", "", 1).isdecimal():
                whole, _, part = fil.partition(".")
                self.set_meta(enabled, wallet, int(f"{whole}{part[:18]:0<18}"))
            case "PSListAsks", []:
                return [{"id": ask} for ask in market.asks]
            case "PSAskWithdraw", [int(ask)]:
                market.withdraw(ask)
            case _:
                raise ValueError(params)
        return None

    def public_price(self) -> Reply:
        base = self.market.price // NANO
        fee = base * FEE[0] // FEE[1]
        prices = {"price_nfil": base + fee, "price_nfil_base": base, "price_nfil_service_fee": fee}
        return Reply(prices | {"fee_num": FEE[0], "fee_denom": FEE[1], "epoch": int(2 * self.cluster.world.now)})
