"""Workers' logs and the manager's own: scrubbed, and bounded in length and count."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction

from fleet.models import Instance, LogLine
from fleet.models.fields import storable
from fleet.scrub import scrub, secrets_in

LINE_LIMIT, SOURCE_LIMIT = 2000, 20
INSTANCE_LINES, MANAGER_LINES = 10_000, 5000
KEPT_AFTER_END = timedelta(days=7)


def clean(text: str, limit: int) -> str:
    """Make a worker's text fit to store. The text is cut after it is scrubbed, so that no half of a secret is left."""
    return scrub(storable(text, len(text)), {*settings.SECRETS, *secrets_in(settings.WORKER_ENV)})[:limit]


def append(instance: Instance | None, source: str, text: str, now: datetime) -> None:
    most, source = INSTANCE_LINES if instance else MANAGER_LINES, clean(source, SOURCE_LIMIT)
    lines = [line for line in clean(text, 2 * len(text)).splitlines() if line.strip()][-most:]
    rows = [LogLine(instance=instance, source=source, text=line[:LINE_LIMIT], at=now) for line in lines]
    kept = LogLine.objects.filter(instance=instance)
    with transaction.atomic():
        LogLine.objects.bulk_create(rows, batch_size=1000)
        if too_old := kept.order_by("-id").values_list("id", flat=True)[most : most + 1]:
            kept.filter(id__lte=too_old[0]).delete()


def tail(instance: Instance | None, count: int, source: str = "") -> list[LogLine]:
    """The latest lines, oldest first."""
    lines = LogLine.objects.filter(instance=instance).order_by("-id")
    if source:
        lines = lines.filter(source=storable(source, SOURCE_LIMIT))
    return list(lines[: min(count, INSTANCE_LINES)])[::-1]


def forget_old(now: datetime) -> None:
    LogLine.objects.filter(instance__in=Instance.objects.filter(ended_at__lt=now - KEPT_AFTER_END)).delete()
