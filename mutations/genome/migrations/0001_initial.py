import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import darwin_site.records


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("delivery", "0001_initial"),
        ("observations", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Outcome",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(
                        default=darwin_site.records.new_public_id,
                        editable=False,
                        max_length=16,
                        unique=True,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("format_version", models.PositiveSmallIntegerField(editable=False)),
                ("canonical", models.TextField(editable=False)),
                ("hash", models.CharField(editable=False, max_length=64)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("measured", "Measured"),
                            ("insufficient", "Insufficient evidence"),
                            ("rolled_back", "Rolled back"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "baseline_pack",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="observations.evidencepack",
                    ),
                ),
                (
                    "evolved_pack",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="observations.evidencepack",
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="outcomes",
                        to="delivery.execution",
                    ),
                ),
                (
                    "rollback",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="delivery.execution",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status", "measured"), _negated=True),
                            models.Q(
                                ("baseline_pack__isnull", False), ("evolved_pack__isnull", False)
                            ),
                            _connector="OR",
                        ),
                        name="measured_outcome_has_both_packs",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("rollback__isnull", False), ("status", "rolled_back")),
                            models.Q(
                                models.Q(("status", "rolled_back"), _negated=True),
                                ("rollback__isnull", True),
                            ),
                            _connector="OR",
                        ),
                        name="rolled_back_outcome_names_its_rollback",
                    ),
                ],
            },
        ),
    ]
