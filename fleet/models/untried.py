"""Work that idle workers pass over."""

from django.db import models


class UntriedTask(models.Model):
    """A waiting task, or a sector with no task yet. Its row goes when it is tried or leaves Curio."""

    name = models.CharField(max_length=100, unique=True)
    mark = models.CharField(max_length=100, blank=True, help_text="An attempt changes it.")
    hours = models.FloatField(default=0, help_text="For how long live, idle workers have left it.")
    passed_over_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
