"""Figures as the operator reads them."""

from datetime import UTC, datetime, timedelta, tzinfo


def span(length: timedelta) -> str:
    minutes = max(0, round(length.total_seconds() / 60))
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes / 60:.1f} h" if minutes < 72 * 60 else f"{minutes / 1440:.0f} days"


def per_thousand(cost_per_proof: float) -> str:
    return f"${cost_per_proof * 1000:,.2f} per 1,000 proofs"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(moment: datetime, zone: tzinfo = UTC) -> str:
    return f"{moment.astimezone(zone):%a %d %b %Y, %H:%M %Z}"
