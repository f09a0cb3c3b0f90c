"""What the proof market has paid us. AttoFIL is kept as decimal text, since it passes 64 bits."""

from enum import StrEnum

from django.db import models

from fleet import clock
from fleet.models.fields import choices, moment
from fleet.models.instances import Instance


class Step(StrEnum):
    """What a row of Curio's running totals stands for."""

    PROOF = "one_proof"
    SEVERAL = "several_proofs"  # a nonce before it is missing, or is of no use
    OPENING = "opening_balance"
    BACKWARDS = "backwards"
    MALFORMED = "malformed"


PAID, BAD = (Step.PROOF, Step.SEVERAL), (Step.BACKWARDS, Step.MALFORMED)


class Wallet(models.Model):
    id = models.PositiveBigIntegerField("actor id", primary_key=True)
    settled_nonce = models.PositiveBigIntegerField(null=True, blank=True, help_text="Of its latest settlement.")
    settled_at = moment()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"f0{self.id}"


class Takings(models.Model):
    """The sum of one clock hour's payments at one rate."""

    hour = models.DateTimeField(db_index=True)
    fil_usd = models.FloatField(null=True, blank=True, help_text="Empty until the policy has one.")
    atto = models.TextField("attoFIL", default="0")
    payments = models.PositiveIntegerField(default=0)
    challenges = models.PositiveIntegerField(default=0, help_text="Unpaid jobs, which buy work slots.")

    class Meta:
        verbose_name_plural = "takings"

    def __str__(self) -> str:
        return clock.shown(self.hour)


class _OfOneProof(models.Manager["Payment"]):
    def get_queryset(self) -> models.QuerySet["Payment"]:
        return super().get_queryset().filter(step=Step.PROOF)


class Payment(models.Model):
    """One row of a wallet's running totals. `objects` has only those that show one proof's pay; `every` has all."""

    wallet = models.PositiveBigIntegerField(help_text="Its actor id.")
    nonce = models.PositiveBigIntegerField()
    at = models.DateTimeField(db_index=True)
    total = models.CharField(max_length=40, blank=True, help_text="The wallet's running total, in attoFIL.")
    step = models.CharField(max_length=16, choices=choices(Step), default=Step.PROOF.value)
    atto = models.CharField("attoFIL", max_length=40, default="0", help_text="What it added to our earnings.")
    takings = models.ForeignKey(Takings, models.PROTECT, null=True, blank=True, db_index=False)

    every = models.Manager["Payment"]()
    objects = _OfOneProof()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["wallet", "nonce"], name="one_payment")]

    def __str__(self) -> str:
        return f"Payment {self.nonce} to f0{self.wallet}"


class NonceGap(models.Model):
    """Nonces of one wallet for which we have no row, both ends included. Only here need Curio be asked."""

    wallet = models.PositiveBigIntegerField()
    low = models.PositiveBigIntegerField()
    high = models.PositiveBigIntegerField(db_index=True)
    checked_at = moment(db_index=True, help_text="Empty while it may hold old rows that we have yet to read.")

    def __str__(self) -> str:
        return f"Nonces of f0{self.wallet} from {self.low}"


class MarketWork(models.Model):
    """One instance's market proofs on one UTC day, by which that day's earnings are shared."""

    day = models.DateField(db_index=True)
    instance = models.ForeignKey(Instance, models.PROTECT, null=True, blank=True, help_text="Empty for other workers.")
    units = models.FloatField()

    class Meta:
        verbose_name_plural = "market work"

    def __str__(self) -> str:
        return f"{self.day}"
