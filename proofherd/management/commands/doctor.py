from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError

from proofherd.doctor import Status, examine


class Command(BaseCommand):
    help = "Check each setting and connection, and say how to mend what fails. With a model, it spends a few tokens."

    def handle(self, *args: Any, **options: Any) -> None:
        findings = examine()
        for finding in findings:
            self.stdout.write(f"{finding.status:<12} {finding.subject:<11} {finding.text}")
        for finding in findings:
            if finding.script:
                self.stdout.write(f"\nFor {finding.subject}:\n\n{finding.script}")
        if bad := [finding.text for finding in findings if finding.status == Status.BAD_SETTING]:
            raise ImproperlyConfigured(bad[0])
        if failed := [finding.subject for finding in findings if finding.status == Status.FAILED]:
            raise CommandError(f"Failed: {', '.join(failed)}.")
