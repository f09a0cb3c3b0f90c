from django.db import models


class FailedLogin(models.Model):
    """A login with a wrong password. It counts for a few minutes, after which a later attempt deletes it."""

    at = models.DateTimeField(db_index=True)
    source = models.CharField(max_length=80, help_text="An address, or a browser that has logged in before.")
    name = models.CharField(max_length=64, help_text="A fingerprint of the name that was typed.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"failed login from {self.source}"
