"""What the proof market has paid us."""

from django.db import models


class Payment(models.Model):
    """One proof's pay: the step in its wallet's running total."""

    wallet = models.PositiveBigIntegerField(help_text="Its actor id.")
    nonce = models.PositiveBigIntegerField()
    at = models.DateTimeField(db_index=True)
    atto = models.CharField("attoFIL", max_length=40, help_text="As text, since it may pass 64 bits.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["wallet", "nonce"], name="one_payment")]

    def __str__(self) -> str:
        return f"Payment {self.nonce} to f0{self.wallet}"
