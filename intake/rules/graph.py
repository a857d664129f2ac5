"""The context's pages, elements and steps: placeholders first, then what a browser observed."""

from collections.abc import Sequence

from harness.skills.portable.program import Target
from intake.rules.context import (
    ContextBundle,
    Element,
    Evidence,
    Fact,
    Locator,
    Page,
    Status,
    Step,
    SymbolicData,
)
from intake.rules.proposals import Action

FIRST_PAGE = "page_1"
OPENING = Step(id="step_0", action_kind="navigate", page_id=FIRST_PAGE)
PLACEHOLDER = Element(id="element_1", page_id=FIRST_PAGE)


def with_placeholders(context: ContextBundle) -> ContextBundle:
    return _rebuilt(context, [Page(id=FIRST_PAGE)], [PLACEHOLDER], [OPENING])


def with_actions(
    context: ContextBundle, actions: Sequence[Action], status: Status, evidence: Evidence
) -> ContextBundle:
    """Accepted actions name their controls. Where those are, only a browser can say."""
    elements, steps = [], [OPENING]
    for number, action in enumerate(actions, 1):
        name = Fact(
            value=action.name,
            status=status,
            evidence_ids=(evidence.id,),
            sensitivity=context.process.intent.sensitivity,
        )
        elements.append(Element(id=f"element_{number}", page_id=FIRST_PAGE, name=name))
        steps.append(
            Step(
                id=f"step_{number}",
                action_kind=action.action_kind,
                page_id=FIRST_PAGE,
                element_id=elements[-1].id,
                test_data_id=action.test_data_symbolic_ref,
            )
        )
    return _rebuilt(context, [Page(id=FIRST_PAGE)], elements, steps, evidence)


def with_observations(
    context: ContextBundle, targets: Sequence[Target], urls: Sequence[str], evidence: Evidence
) -> ContextBundle:
    """`targets` has one for each action, and `urls` the address after each step."""

    def observed(value: str) -> Fact:
        if not value:
            return Fact()
        return Fact(
            value=value,
            status=Status.OBSERVED,
            evidence_ids=(evidence.id,),
            sensitivity=context.application.base_url.sensitivity,
        )

    pages = {
        url: Page(id=f"page_{number}", url=observed(url))
        for number, url in enumerate(dict.fromkeys(urls), 1)
    }
    places = [pages[url].id for url in (urls[0], *urls[:-1])]
    steps = [
        step.but(page_id=place, state=observed(url))
        for step, place, url in zip(context.process.steps, places, urls, strict=True)
    ]
    elements = [
        element.but(
            page_id=place,
            name=observed(target.label) if target.label else element.name,
            role=observed(target.role),
            locators=tuple(
                Locator(strategy=each.by, value=observed(each.value))
                for each in target.locators
                if each.value
            ),
        )
        for element, place, target in zip(context.elements, places[1:], targets, strict=True)
    ]
    return _rebuilt(context, list(pages.values()), elements, steps, evidence)


def without_observations(context: ContextBundle) -> ContextBundle:
    """What was seen under one contract says nothing of another."""
    elements = [Element(id=e.id, page_id=FIRST_PAGE, name=e.name) for e in context.elements]
    steps = [step.but(page_id=FIRST_PAGE, state=Fact()) for step in context.process.steps]
    return _rebuilt(context, [Page(id=FIRST_PAGE)], elements, steps)


def _rebuilt(
    context: ContextBundle,
    pages: list[Page],
    elements: list[Element],
    steps: list[Step],
    *evidence: Evidence,
) -> ContextBundle:
    outcomes = [each.but(element_id=elements[-1].id) for each in context.process.expected_outcomes]
    return context.but(
        process=context.process.but(steps=steps, expected_outcomes=outcomes),
        pages=pages,
        elements=elements,
        test_data=[SymbolicData(id=step.test_data_id) for step in steps if step.test_data_id],
        evidence=(*context.evidence, *evidence),
    )
