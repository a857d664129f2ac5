from typing import Any

import django.core.validators
from django.db import migrations, models

import darwin_site.validators


def guide_only_ollama(apps: Any, schema_editor: Any) -> None:
    """The box was ticked by default, and meant nothing to any other provider."""
    profiles = apps.get_model("gateway", "ModelProfile").objects
    profiles.filter(guides_replies=True).update(guides_replies=None)


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="modelcall",
            name="cache_write_tokens",
            field=models.PositiveIntegerField(help_text="Part of the input tokens.", null=True),
        ),
        migrations.AddField(
            model_name="modelprofile",
            name="cache_write_price",
            field=models.DecimalField(
                blank=True,
                decimal_places=4,
                help_text="Leave it empty for 1.25 times the input price.",
                max_digits=10,
                null=True,
                validators=[django.core.validators.MinValueValidator(0)],
            ),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="provider",
            field=models.CharField(
                choices=[
                    ("openai", "OpenAI Responses"),
                    ("anthropic", "Anthropic Messages"),
                    ("ollama", "Ollama"),
                    ("chat", "OpenAI-compatible chat"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="modelprofile",
            name="address",
            field=models.CharField(
                help_text="Such as https://api.openai.com/v1, or http://127.0.0.1:11434 for Ollama.",
                max_length=300,
                validators=[darwin_site.validators.validate_model_address],
            ),
        ),
        migrations.AlterField(
            model_name="modelprofile",
            name="guides_replies",
            field=models.BooleanField(
                blank=True,
                choices=[(None, "Only in Ollama"), (True, "Yes"), (False, "No")],
                help_text="For Ollama, llama.cpp and vLLM. Darwin fixes a reply's references and lengths, so that a small model can pass the checks. A strong one does better with its own.",
                null=True,
                verbose_name="guide its replies",
            ),
        ),
        migrations.AlterField(
            model_name="modelprofile",
            name="keeps_prompt_cache",
            field=models.BooleanField(
                default=True,
                help_text="The provider keeps the start of a request for the next one. Some charge a quarter more to write it, so turn this off if you seldom analyse twice in a row.",
                verbose_name="ask for prompt caching",
            ),
        ),
        migrations.AlterField(
            model_name="modelprofile",
            name="provider",
            field=models.CharField(
                choices=[
                    ("openai", "OpenAI Responses"),
                    ("anthropic", "Anthropic Messages"),
                    ("ollama", "Ollama"),
                    ("chat", "OpenAI-compatible chat"),
                ],
                max_length=10,
            ),
        ),
        migrations.RunPython(guide_only_ollama),
    ]
