"""What has been brought in from the Go manager."""

from django.db import models


class ImportedRow(models.Model):
    """A row of the Go manager's database. It is kept so that a second import does not bring the row in again."""

    table = models.CharField(max_length=20)
    key = models.CharField(max_length=250)
    values = models.JSONField(help_text="The whole row, with the columns that Proofherd has no use for.")
    imported_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["table", "key"], name="imported_once")]

    def __str__(self) -> str:
        return f"Imported row {self.pk} of {self.table}"
