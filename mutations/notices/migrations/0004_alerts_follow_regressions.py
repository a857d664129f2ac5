from typing import Any

from django.db import migrations


def add_alerts(apps: Any, schema_editor: Any) -> None:
    """Whoever asked to hear of a regression had no other way to ask about a fall."""
    for name in ("Subscription", "Webhook"):
        for row in apps.get_model("notices", name).objects.using(schema_editor.connection.alias):
            if "regression" in row.kinds:
                row.kinds = sorted({*row.kinds, "alert"})
                row.save(update_fields=["kinds"])


class Migration(migrations.Migration):
    dependencies = [("notices", "0003_alerts_and_digests")]

    operations = [migrations.RunPython(add_alerts, migrations.RunPython.noop)]
