from typing import Any

from django.core.management.base import CommandParser

from darwin_site.access.actors import System
from darwin_site.audit import log as audit
from darwin_site.core.management.base import DarwinCommand, add_json_flag, read_secret
from darwin_site.gateway import hosts, services, trial
from darwin_site.gateway.models import MAX_KEY_LENGTH, ModelProfile, Provider

PROVIDERS = {
    "responses": Provider.OPENAI,
    "chat": Provider.CHAT,
    "ollama": Provider.OLLAMA,
    "anthropic": Provider.ANTHROPIC,
}
LIMITS = {
    "context_tokens": "the context window",
    "max_output_tokens": "the longest reply",
    "timeout_seconds": "the time limit of one call",
}
PRICES = ["input_price", "cached_input_price", "cache_write_price", "output_price"]


class Command(DarwinCommand):
    help = "Add a model profile, or try one."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("add", help="add a profile; the first becomes the default")
        add.add_argument("name")
        add.add_argument("--provider", required=True, choices=PROVIDERS)
        add.add_argument("--base-url", required=True, help=f"such as {hosts.OPENAI.address}")
        add.add_argument("--model", required=True, help="the name that the provider knows it by")
        add.add_argument("--key-stdin", action="store_true", help="read the API key from stdin")
        add.add_argument("--default", action="store_true", help="use it in place of the default")
        add.add_argument(
            "--guided",
            action="store_true",
            help="guide the replies of a small model in llama.cpp or vLLM, as in Ollama",
        )
        for field, meaning in LIMITS.items():
            add.add_argument(_flag(field), type=int, metavar="N", help=meaning)
        for field in PRICES:
            add.add_argument(_flag(field), metavar="DOLLARS", help="for a million tokens")
        add_json_flag(add)
        attempt = verbs.add_parser("try", help="make one small call in the form of an analysis")
        attempt.add_argument("name")
        add_json_flag(attempt)

    def handle(self, *args: Any, verb: str, **options: Any) -> None:
        {"add": self.add, "try": self.attempt}[verb](options)

    def add(self, options: dict[str, Any]) -> None:
        given = {name: options[name] for name in [*LIMITS, *PRICES] if options[name] is not None}
        profile = services.add_profile(
            System.COMMAND_LINE,
            options["name"],
            provider=PROVIDERS[options["provider"]],
            address=options["base_url"],
            model=options["model"],
            key=read_secret("key", MAX_KEY_LENGTH) if options["key_stdin"] else "",
            as_default=options["default"],
            guides_replies=options["guided"] or None,
            **given,
        )
        if options["json"]:
            self.print_json(_described(profile))
        else:
            role = " as the default" if profile.is_default else ""
            self.stdout.write(f"Added {profile}{role}. Check it with `darwin model try`.")

    def attempt(self, options: dict[str, Any]) -> None:
        profile = services.find_profile(options["name"])
        with audit.atomic():
            audit.record(System.COMMAND_LINE, "modelprofile.tried", profile)
        call = trial.run(System.COMMAND_LINE, profile)
        if options["json"]:
            counts = ["input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"]
            used = {name: getattr(call, name) for name in [*counts, "latency_ms"]}
            cost = None if call.cost is None else float(call.cost)
            self.print_json({"ok": True, **_described(profile), **used, "cost": cost})
        else:
            self.stdout.write(f"{profile} passed: {profile.model} answered within the schema.")


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _described(profile: ModelProfile) -> dict[str, Any]:
    provider = next(name for name, value in PROVIDERS.items() if value == profile.provider)
    return {
        "name": profile.name,
        "provider": provider,
        "base_url": profile.address,
        "model": profile.model,
        "default": profile.is_default,
    }
