from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def mark_rolled_back(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    executions = apps.get_model("delivery", "Execution").objects.using(editor.connection.alias)
    for change in executions.filter(rollbacks__state="released").order_by("-pk"):
        # One that was undone before production reported it was stored as cancelled, which freed
        # its manifest for another.
        others = executions.filter(manifest=change.manifest_id, reverts=None).exclude(pk=change.pk)
        if not others.exclude(state__in=["rejected", "cancelled"]).exists():
            executions.filter(pk=change.pk).update(state="rolled_back", problem="")


class Migration(migrations.Migration):
    dependencies = [("delivery", "0003_one_change")]

    operations = [migrations.RunPython(mark_rolled_back, migrations.RunPython.noop)]
