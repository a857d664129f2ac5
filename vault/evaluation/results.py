"""What an evaluation found, and the same as JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from xml.etree.ElementTree import Element, SubElement, tostring

from pydantic import BaseModel, computed_field

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Verdict(StrEnum):
    FAIL = "fail"
    UNVERIFIED = "unable_to_verify"
    PASS = "pass"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()

    @property
    def tone(self) -> str:
        return {"fail": "bad", "pass": "good"}.get(self, "warn")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Nothing checked is nothing verified."""
    return min(verdicts, key=list(Verdict).index, default=Verdict.UNVERIFIED)


class Finding(BaseModel):
    criterion: str
    verdict: Verdict
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.criterion}: {self.detail}" if self.detail else self.criterion


class Exchange(BaseModel):
    question: str
    reply: str = ""
    findings: list[Finding]


class Result(BaseModel):
    scenario: str
    profile: str
    flipped_by: str | None = None
    exchanges: list[Exchange]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for each in self.exchanges for finding in each.findings)

    @property
    def reasons(self) -> list[Finding]:
        findings = [finding for each in self.exchanges for finding in each.findings]
        return [f for f in findings if f.verdict is self.verdict is not Verdict.PASS]


def tally(results: Iterable[Result]) -> dict[Verdict, int]:
    counts = Counter(result.verdict for result in results)
    return {verdict: counts[verdict] for verdict in reversed(Verdict)}


def flips_only_its_own(results: Sequence[Result], fault: str) -> bool:
    return any(result.flipped_by == fault for result in results) and all(
        result.verdict is (Verdict.FAIL if result.flipped_by == fault else Verdict.PASS)
        for result in results
    )


def junit(name: str, results: Sequence[Result]) -> bytes:
    """What could not be verified is `skipped`."""
    counts = tally(results)
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name=storable(name),
        tests=str(len(results)),
        failures=str(counts[Verdict.FAIL]),
        errors="0",
        skipped=str(counts[Verdict.UNVERIFIED]),
    )
    for result in results:
        case = SubElement(suite, "testcase", classname=result.profile, name=result.scenario)
        if result.verdict is not Verdict.PASS:
            tag = "failure" if result.verdict is Verdict.FAIL else "skipped"
            SubElement(case, tag, message=storable("; ".join(map(str, result.reasons))))
        said = "\n".join(f"> {each.question}\n{each.reply}" for each in result.exchanges)
        SubElement(case, "system-out").text = storable(said)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def storable(text: str) -> str:
    """Without the characters that XML or a database cannot hold."""
    return _NOT_IN_XML.sub("\ufffd", text)
