"""What Darwin writes in commits and pull requests."""

import re

from darwin_site.lib.addresses import dashboard_url
from mutations.delivery.models import Execution

MAX_BODY_CHARACTERS = 30_000
WORD_JOINER = "\u2060"


def inert(text: str) -> str:
    """Forges act on `@name`, `fixes #1` and `[skip ci]`, which a model's words must not do."""
    return re.sub(r"(?<=[@#\[])(?=\w)", WORD_JOINER, text)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~#&]", r"\\\g<0>", inert(" ".join(text.split())))


def title(execution: Execution) -> str:
    words = execution.title
    if _keeps_its_words(execution):
        words = words.removesuffix(execution.manifest.title)
        words += execution.manifest.contents.plain_title
    return inert(" ".join(words.split()))[:250]


def commit_message(execution: Execution) -> str:
    contents = execution.manifest.contents
    if execution.reverts:
        body = f"This undoes commit {execution.reverts.merged_sha}."
    elif _keeps_its_words(execution):
        body = "\n\n".join(inert(citation.summary) for citation in contents.citations)
    else:
        body = "\n\n".join(inert(mutation.hypothesis) for mutation in contents.mutations)
    evidence = f"Darwin-Evidence: {contents.evidence_hash} ({contents.evidence_class})"
    return f"{title(execution)}\n\n{body}\n\nDarwin-Manifest: {execution.manifest.hash}\n{evidence}"


def pull_request_body(execution: Execution) -> str:
    contents = execution.manifest.contents
    evidence = [
        f"### The evidence ({contents.evidence_class})",
        "\n".join(f"- {markdown(citation.summary)}" for citation in contents.citations),
    ]
    parts = [
        f"[Review and release this in Darwin]({_page(execution)}). "
        "A commit to this branch is checked and reviewed afresh."
    ]
    if execution.reverts:
        parts.append(f"This undoes commit {execution.reverts.merged_sha}.")
    elif _keeps_its_words(execution):
        parts += ["The proposal draws on the team's records, so it stays in Darwin.", *evidence]
    else:
        for mutation in contents.mutations:
            parts += [f"### {markdown(mutation.title)}", markdown(mutation.change)]
            parts.append(f"Why: {markdown(mutation.hypothesis)}")
        parts += [
            *evidence,
            "### It is done when",
            "\n".join(f"- {markdown(criterion)}" for criterion in contents.acceptance_criteria),
        ]
    if contents.origin == "agent" and not execution.reverts:
        parts.append("An agent proposed this change, and a person approved it.")
    if (flag := execution.flag) and not flag.is_clean_up:
        parts.append(
            f"Merging this starts an experiment behind the flag `{flag.key}`. Darwin widens its "
            "share, switches it off on clear harm, and serves the better side after the verdict."
        )
    parts.append(f"Manifest `{execution.manifest.hash}`")
    return "\n\n".join(parts)[:MAX_BODY_CHARACTERS]


def closing_comment(execution: Execution) -> str:
    """The reason stays in Darwin, as the repository may be public."""
    return f"This change was {execution.state} [in Darwin]({_page(execution)})."


def _keeps_its_words(execution: Execution) -> bool:
    """A model may repeat what it was given from the vault, and a repository may be public."""
    return execution.manifest.analysis.was_given_documents


def _page(execution: Execution) -> str:
    return dashboard_url(execution.get_absolute_url())
