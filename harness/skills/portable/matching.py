"""Finding a learned control again among those on a page. Pure rules."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from . import wording
from .program import REFERENCE, By, Inputs, Kind, Locator, Stop, Target, expand

TOGGLES = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")
ENTRIES = ("textbox", "searchbox", "spinbutton", "slider", "combobox")
PRESSED = ("button", "link", "tab", "menuitem", "option", "treeitem", *TOGGLES, "generic")
SUITED: dict[Kind, tuple[str, ...]] = {
    "fill": ENTRIES,
    "select": ("combobox", "listbox"),
    "check": TOGGLES,
    "uncheck": TOGGLES,
    "click": (*PRESSED, *ENTRIES),
    "press": (*PRESSED, *ENTRIES, "listbox"),
    "read": ("heading", "list", "status", "table", "alert", "generic"),
}
WORDS: tuple[By, ...] = ("name", "placeholder", "caption", "text")
ATTRIBUTES: tuple[By, ...] = ("test_id", "id", "field", "href")
PLACES: tuple[By, ...] = ("position", "path")
WHOLE = 2  # a row names something in a text of its own, not among other words
MOST_SHOWN = 10


@dataclass(eq=False)
class Control:
    """From controls.js. With no role it is "generic" if it invites a click, and else "text"."""

    role: str
    name: str = ""
    tag: str = ""
    placeholder: str = ""
    caption: str = ""
    texts: Sequence[str] = ()
    test_id: str = ""
    id: str = ""
    field: str = ""
    href: str = ""
    hints: Sequence[str] = ()
    path: str = ""
    rows: dict[str, Sequence[int]] = dataclasses.field(default_factory=dict)  # strength, distance
    parent: "Control | None" = None
    position: str = ""  # "2 of 3", among those of its role

    @property
    def label(self) -> str:
        return self.name or self.caption or self.placeholder

    def values(self, by: By) -> Sequence[str]:
        if by in ("text", "hint"):
            return self.texts if by == "text" else self.hints
        return [value] if (value := getattr(self, by)) else []

    def __str__(self) -> str:
        words = f"“{self.label}”" if self.label else "with no name"
        return f"{self.role} {words}" + (f" (#{self.id})" if self.id else "")


@dataclass(frozen=True)
class Match:
    control: Control
    target: Target
    sure: bool = True  # if not, the page is first given time to show something better
    fallback: str = ""  # how it was found, when that was not the expected way
    among: Sequence[Control] = ()


def matching(controls: Iterable[Control], by: By, value: str) -> list[Control]:
    """Words match exactly if any do, and else loosely. Of nested matches, the innermost counts."""
    controls = list(controls)
    found = [each for each in controls if " ".join(value.split()) in each.values(by)]
    if not found and by in WORDS and (wanted := wording.loose(value)):
        found = [each for each in controls if wanted in map(wording.loose, each.values(by))]
    return innermost(found)


def innermost(controls: list[Control]) -> list[Control]:
    outer = {above for control in controls for above in _ancestors(control)}
    return [control for control in controls if control not in outer]


def in_row(controls: list[Control], phrase: str, *, part: bool) -> list[Control]:
    """Those whose own row names the phrase best, and most closely."""
    if not phrase:
        return controls
    ranks = {each: (-row[0], row[1]) for each in controls if (row := each.rows.get(phrase))}
    best = min(ranks.values(), default=None)
    return [each for each, rank in ranks.items() if rank == best and (part or -rank[0] == WHOLE)]


def the_one(found: list[Control], what: str, position: int | None = None) -> Control:
    if position and position <= len(found):
        return found[position - 1]
    if len(found) == 1 and not position:
        return found[0]
    shown = tuple(f"{place}. {each}" for place, each in enumerate(found[:MOST_SHOWN], 1))
    if position:
        raise Stop("not_found", f"Fewer than {position} controls fit “{what}”.", shown)
    raise Stop("ambiguous", f"{len(found)} controls fit “{what}” equally.", shown)


def nothing_fits(what: str, controls: Iterable[Control]) -> Stop:
    wanted = wording.words(what)
    nearest = sorted(controls, key=lambda each: -len(wanted & wording.words(each.label)))
    shown = tuple(map(str, nearest[:MOST_SHOWN]))
    return Stop("not_found", f"No control fits “{what}”.", shown)


def relocate(kind: Kind, target: Target, controls: Sequence[Control], inputs: Inputs) -> Match:
    """Try each locator, then a reworded label. Whatever is found must still be the same control."""
    fill = partial(expand, inputs=inputs)
    what = fill(target.label) or str(target.locators[0])
    row = partial(in_row, phrase=fill(target.within), part=target.within_part)
    alike = [each for each in controls if each.role == target.role]
    others = [each for each in controls if _may_replace(kind, target.role, each.role)]
    changed: list[Control] = []

    for locator in target.locators:
        if kind == "click" and locator.by in PLACES and locator != target.locators[0]:
            continue  # another icon may have taken its place
        for group in (alike, others):
            found = row(matching(group, locator.by, fill(locator.value)))
            same = [each for each in found if _is_same(kind, target, locator, each, inputs)]
            changed += [each for each in found if each not in same and each not in changed]
            if not same:
                continue
            expected = locator == target.locators[0] and group is alike
            if len(same) > 1 and not target.position and (kept := _by_attribute(same, target)):
                return Match(kept[0], target, False, str(kept[1]))
            control = the_one(same, what, target.position)
            return Match(control, target, expected, "" if expected else str(locator))

    if reworded := row(innermost([each for each in alike if _is_reworded(target, each, inputs)])):
        return Match(the_one(reworded, what, target.position), target, False, "similar wording")
    if changed:
        message = f"The control that was “{what}” is now {changed[0]}, which may do something else."
        raise Stop("changed", message, tuple(map(str, changed[:MOST_SHOWN])))
    where = f"{what}” in the row of “{fill(target.within)}" if target.within else what
    raise nothing_fits(where, alike + others)


def _may_replace(kind: Kind, was: str, now: str) -> bool:
    if was == now or now not in SUITED[kind]:
        return False
    return kind not in ("click", "press") or (was in ENTRIES) == (now in ENTRIES)


def _is_same(
    kind: Kind, target: Target, locator: Locator, control: Control, inputs: Inputs
) -> bool:
    if not target.label:  # words that only precede it, such as an instruction, may say anything
        return kind == "read" or not wording.turns("", control.name or control.placeholder)
    label = expand(target.label, inputs)
    if locator.by in WORDS and locator.value == target.label:
        # A piece of a longer label will do only if it was learned as one, or adds nothing.
        as_learned = locator == target.locators[0] or locator.by != "text"
        return as_learned or not wording.turns(label, control.label)
    if control.label in target.others:
        return False
    if locator.by == "href":  # a link does what its address does, whatever it says
        return True
    if not control.label:  # it has become an icon
        return locator.by in ("test_id", "id")
    return wording.loose(label) == wording.loose(control.label) or wording.is_related(
        label, control.label
    )


def _is_reworded(target: Target, control: Control, inputs: Inputs) -> bool:
    if values := [inputs[name] for name in REFERENCE.findall(target.label) if name in inputs]:
        return wording.is_same_about(expand(target.label, inputs), control.label, values)
    return control.label not in target.others and wording.is_rewording(target.label, control.label)


def _by_attribute(equals: list[Control], target: Target) -> tuple[Control, Locator] | None:
    for locator in target.locators:
        kept = matching(equals, locator.by, locator.value) if locator.by in ATTRIBUTES else []
        if len(kept) == 1:
            return kept[0], locator
    return None


def _ancestors(control: Control) -> Iterator[Control]:
    while control.parent:
        control = control.parent
        yield control
