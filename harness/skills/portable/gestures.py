"""Doing one thing to one element."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playwright.sync_api import ElementHandle

from .matching import Control
from .program import Kind, Stop
from .wording import loose

OPTIONS = "select => [...select.options].map(option => [option.label, option.value])"
CONTENTS = """element => {
  const text = (node) => node.innerText?.trim() ?? node.textContent.trim();
  const first = (nodes) => [...nodes].slice(0, 1000);
  if (element.matches("table,[role=table]")) {
    const rows = first(element.querySelectorAll("tr,[role=row]"));
    return rows.map((row) => first(row.children).map(text));
  }
  return element.matches("ul,ol,[role=list]") ? first(element.children).map(text) : text(element);
}"""
# Where to click when a badge or a sticky bar lies over the middle. Null leaves it to Playwright.
UNCOVERED = """element => {
  const box = element.getBoundingClientRect();
  const at = (x, y) => element.getRootNode().elementFromPoint(box.left + x, box.top + y);
  const middle = at(box.width / 2, box.height / 2);
  if (!middle || element.contains(middle)) return null;
  const shares = [0.5, 0.25, 0.75, 0.1, 0.9];
  const points = shares.flatMap((x) => shares.map((y) => [x * box.width, y * box.height]));
  const free = points.find(([x, y]) => at(x, y) === element);
  return free ? { x: free[0] - element.clientLeft, y: free[1] - element.clientTop } : null;
}"""


def perform(
    kind: Kind,
    control: Control,
    element: ElementHandle,
    value: str,
    *,
    fixtures: Mapping[str, Path],
    timeout: float,
) -> Any:
    """Returns what a read found. `timeout` is in milliseconds."""
    match kind:
        case "read":
            return element.evaluate(CONTENTS)
        case "fill" if control.tag == "input file":
            if value not in fixtures or not fixtures[value].is_file():
                raise Stop("fixture_missing", f"There is no fixture called “{value}” to upload.")
            element.set_input_files(fixtures[value], timeout=timeout)
        case "fill":
            element.fill(value, timeout=timeout)
        case "select" if control.tag == "select":
            element.select_option(index=_option(element, control, value), timeout=timeout)
        case "select" if control.tag.startswith("input") and element.is_editable():
            element.fill(value, timeout=timeout)
        case "select" if control.role == "listbox":
            pass  # its options are in view already
        case "check" | "uncheck":
            element.set_checked(kind == "check", timeout=timeout)
        case "press":
            element.press(value, timeout=timeout)
        case _:
            element.click(position=element.evaluate(UNCOVERED), timeout=timeout)
    return None


def _option(element: ElementHandle, control: Control, wanted: str) -> int:
    options: list[list[str]] = element.evaluate(OPTIONS)
    for fits in (
        [label == wanted for label, _ in options],
        [loose(label) == loose(wanted) for label, _ in options],
        [value == wanted for _, value in options],
    ):
        if fits.count(True) > 1:
            raise Stop("ambiguous", f"The {control} has several options called “{wanted}”.")
        if any(fits):
            return fits.index(True)
    shown = tuple(label for label, _ in options[:10])
    raise Stop("not_found", f"The {control} has no option “{wanted}”.", shown)
