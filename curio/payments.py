"""Reads what the proof market has paid. That table grows for ever, so each query follows one of its indexes."""

from dataclasses import dataclass
from datetime import UTC, datetime

from curio.database import Database
from curio.reader import atto, utc

TABLE, SETTLEMENTS = "proofshare_provider_payments", "proofshare_provider_payments_settlement"
LAST_NONCE = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Row:
    nonce: int
    total: int | None  # the wallet's running total, in attoFIL; None if it is not a number
    at: datetime


def exist(database: Database) -> bool:
    return bool(database.columns(TABLE))


def wallets(database: Database, paid_since: datetime | None = None) -> set[int]:
    """The actor ids of the wallets that have been paid. With `paid_since`, those with no later job may be left out."""
    if paid_since and database.columns("pg_yb_catalog_version"):
        # YugabyteDB hashes provider_id, so there the search below reads every row.
        payee = f"SELECT provider_id FROM {TABLE} p WHERE p.request_cid = q.request_cid AND provider_id >= 0 LIMIT 1"
        sql = f"SELECT DISTINCT ({payee}) FROM proofshare_queue q WHERE submit_done AND obtained_at >= %s"
        return {wallet for (wallet,) in database.query(sql, [paid_since]) if wallet is not None}
    found, sql = [-1], f"SELECT MIN(provider_id) FROM {TABLE} WHERE provider_id > %s"
    while (wallet := database.query(sql, found[-1:])[0][0]) is not None:
        found.append(wallet)
    return set(found[1:])


def latest(database: Database, wallet: int, low: int, high: int, most: int) -> list[Row]:
    """The last `most` rows with nonces from `low` to `high` inclusive, in rising order."""
    rows = database.query(
        f"SELECT payment_nonce, payment_cumulative_amount, created_at FROM {TABLE} "
        "WHERE provider_id = %s AND payment_nonce BETWEEN %s AND %s ORDER BY payment_nonce DESC LIMIT %s",
        [wallet, low, high, most],
    )
    return [Row(nonce, atto(total), utc(at)) for nonce, total, at in reversed(rows)]


def settlement(database: Database, wallet: int) -> tuple[int, datetime] | None:
    """The nonce and the time of the wallet's latest settlement."""
    rows = database.query(
        f"SELECT payment_nonce, settled_at FROM {SETTLEMENTS} "
        "WHERE provider_id = %s AND payment_nonce >= 0 ORDER BY payment_nonce DESC LIMIT 1",
        [wallet],
    )
    return (rows[0][0], utc(rows[0][1])) if rows else None


def challenges(database: Database, since: datetime, until: datetime) -> dict[datetime, int]:
    """Unpaid jobs that were submitted, by the hour in which they were obtained. Curio purges them after two days."""
    rows = database.query(
        "SELECT SUBSTR(CAST(obtained_at AS text), 1, 13), COUNT(*) FROM proofshare_queue "
        "WHERE submit_done AND was_pow AND obtained_at BETWEEN %s AND %s GROUP BY 1",
        [since, until],
    )
    return {datetime.fromisoformat(hour).replace(tzinfo=UTC): count for hour, count in rows}
