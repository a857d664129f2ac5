"""A change behind a flag: what is approved of its experiment, and what its implementer is told."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mutations.portfolio.rules.proposals import Candidate, Part

MAX_KEY = 40
KEY_RULE = (
    f"A key has up to {MAX_KEY} letters, digits and _ . -, and starts with a letter or digit."
)
COOKIE = "darwin-flag-"
"""With a flag's key and the value 1 or 0, it shows one browser that side."""
MEASURES = {"completion": "How many complete the task", "value": "What the task brings in"}

_KEY = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{MAX_KEY - 1}}}")


class FlagTerms(Part):
    key: str
    task: str
    measure: str = "completion"
    smallest_effect: float | None = None
    is_clean_up: bool = False
    """The change has won, and this one removes the flag and the old behaviour."""


class Endpoint(NamedTuple):
    """Where an application reads its flags."""

    snippet: str
    url: str
    ingest_key: str


def is_key(text: str) -> bool:
    return bool(_KEY.fullmatch(text))


def clean_up_of(bundle: Sequence[Candidate], key: str) -> Candidate:
    """It keeps the first mutation's id and citations, so its lineage is the change's own."""
    words = {
        "title": f"Remove the flag {key}, and keep its change",
        "hypothesis": "A randomised experiment has ended, and the change stays for everybody.",
        "change": f"The change “{bundle[0].title}” is live behind the flag {key}. Wherever the "
        "code reads that flag, keep what it does when the flag is on. Remove the reading, and "
        "whatever only served the flag being off. Leave Darwin's snippet as it is.",
        "acceptance_criteria": [
            f"No code reads the flag {key}.",
            "Everybody gets what those with the flag on got.",
        ],
    }
    return bundle[0].model_copy(update=words)


def instructions(key: str, endpoint: Endpoint) -> Iterator[str]:
    yield f"## Put it behind the flag {key}"
    yield (
        "This change is released as an experiment. With the flag off, the application must behave "
        "exactly as it does now. With it on, it has the whole change. Read the flag where the two "
        "first differ, in the same way for both, and no earlier: reading it counts the person. "
        "Write its key out in full, and keep the two sides easy to tell apart, as one will go."
    )
    yield "In the browser, neither call throws, and the flag is off if Darwin cannot be reached:"
    yield (
        "    await darwin.variantsReady();  // only before the first render of what differs\n"
        f'    if (darwin.variant("{key}")) {{ /* the change */ }} else {{ /* as now */ }}'
    )
    yield "They come from Darwin's snippet. If it has no `variantsReady`, replace it with this:"
    yield "\n".join(f"    {line}" for line in endpoint.snippet.splitlines())
    yield (
        "On a server, use OpenFeature's OFREP provider or send this, with a short timeout. Take "
        "the answer's `value`, and false on any failure. The id is the one given to "
        "`darwin.identify`."
    )
    yield (
        f"    POST {endpoint.url}/ofrep/v1/evaluate/flags/{key}\n"
        f"    Authorization: Bearer {endpoint.ingest_key}\n"
        '    {"context": {"targetingKey": "THE USER\'S ID"}}'
    )
    yield (
        f"Previews are checked with the cookie `{COOKIE}{key}` set to 0 and to 1. The snippet "
        "obeys it. A server must do so itself, and not ask Darwin when the cookie is there."
    )


def fault_in(patch: str, terms: FlagTerms) -> str:
    """A change that never reads its flag would reach everybody, while passing for an experiment."""
    mention = re.compile(rf"(?<![\w-]){re.escape(terms.key)}(?![\w-])")
    lines = [line for line in patch.splitlines() if not line.startswith(("+++ ", "--- "))]
    signs = {line[0] for line in lines if mention.search(line)}
    if terms.is_clean_up:
        return "" if "-" in signs else f"The patch removes no use of the flag {terms.key}."
    return "" if "+" in signs else f"The patch never reads the flag {terms.key}."
