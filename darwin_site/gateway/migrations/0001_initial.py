import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import darwin_site.gateway.models
import darwin_site.records


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ModelProfile",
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
                ("name", models.CharField(max_length=120, unique=True)),
                (
                    "provider",
                    models.CharField(
                        choices=[
                            ("openai", "OpenAI Responses"),
                            ("ollama", "Ollama"),
                            ("chat", "OpenAI-compatible chat"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "address",
                    models.CharField(
                        help_text="Such as https://api.openai.com/v1, or http://127.0.0.1:11434 for Ollama.",
                        max_length=300,
                        validators=[darwin_site.gateway.models.validate_base_address],
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="The name that the provider knows it by.", max_length=100
                    ),
                ),
                (
                    "is_default",
                    models.BooleanField(
                        default=False,
                        help_text="Darwin calls the default profile.",
                        verbose_name="default",
                    ),
                ),
                ("encrypted_api_key", models.TextField(blank=True, editable=False)),
                (
                    "context_tokens",
                    models.PositiveIntegerField(
                        default=32768,
                        help_text="Tokens of request and reply together. Requests are fitted to it.",
                        validators=[
                            django.core.validators.MinValueValidator(1024),
                            django.core.validators.MaxValueValidator(2000000),
                        ],
                        verbose_name="context window",
                    ),
                ),
                (
                    "max_output_tokens",
                    models.PositiveIntegerField(
                        default=8192,
                        help_text="Tokens, the model's reasoning included.",
                        validators=[
                            django.core.validators.MinValueValidator(16),
                            django.core.validators.MaxValueValidator(200000),
                        ],
                        verbose_name="longest reply",
                    ),
                ),
                (
                    "timeout_seconds",
                    models.PositiveIntegerField(
                        default=600,
                        help_text="Seconds for one call.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(7200),
                        ],
                        verbose_name="time limit",
                    ),
                ),
                (
                    "keeps_prompt_cache",
                    models.BooleanField(
                        default=True,
                        help_text="OpenAI Responses only. Turn it off if the model refuses the option.",
                        verbose_name="ask for 24-hour prompt caching",
                    ),
                ),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="US dollars for a million tokens.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "cached_input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="Leave it empty if cached tokens cost the same.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="Without both prices, no cost is recorded.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)),
                        fields=("is_default",),
                        name="one_default_model",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("max_output_tokens__lt", models.F("context_tokens"))),
                        name="reply_fits_context_window",
                        violation_error_message="The longest reply must be less than the context window.",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="ModelCall",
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
                (
                    "provider",
                    models.CharField(
                        choices=[
                            ("openai", "OpenAI Responses"),
                            ("ollama", "Ollama"),
                            ("chat", "OpenAI-compatible chat"),
                        ],
                        max_length=10,
                    ),
                ),
                ("model", models.CharField(max_length=100)),
                ("purpose", models.CharField(max_length=64)),
                (
                    "outcome",
                    models.CharField(
                        default="sent",
                        help_text="ok, a failure's code, or sent until it ends.",
                        max_length=80,
                    ),
                ),
                ("request_hash", models.CharField(max_length=64)),
                ("request_bytes", models.PositiveIntegerField()),
                (
                    "http_status",
                    models.PositiveSmallIntegerField(null=True, verbose_name="HTTP status"),
                ),
                ("reply_hash", models.CharField(blank=True, max_length=64)),
                ("reply_bytes", models.PositiveIntegerField(null=True)),
                ("input_tokens", models.PositiveIntegerField(null=True)),
                (
                    "cached_tokens",
                    models.PositiveIntegerField(help_text="Part of the input tokens.", null=True),
                ),
                ("output_tokens", models.PositiveIntegerField(null=True)),
                ("latency_ms", models.PositiveIntegerField(null=True, verbose_name="latency (ms)")),
                (
                    "cost",
                    models.DecimalField(
                        decimal_places=6, max_digits=18, null=True, verbose_name="cost (US$)"
                    ),
                ),
                (
                    "asked_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "profile",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calls",
                        to="gateway.modelprofile",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
    ]
