from typing import Any

from django.core.management.base import BaseCommand, CommandError


class Command(BaseCommand):
    help = "Darwin has roles in place of superusers."

    def handle(self, *args: Any, **options: Any) -> None:
        raise CommandError(f"{self.help} Run `darwin user add NAME --role admin`.")
