"""A contract as a form. The form only translates: `parse_contract` judges what it holds."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, get_args

from django import forms
from django.http import QueryDict

from darwin_site import strict_json
from harness.actions import ACTION_RULES
from harness.conditions import ForbiddenKind, PostconditionKind
from harness.contract import Budget
from harness.pages.wording import CONDITIONS, as_text

Document = dict[str, Any]

# The form has no field for these, and carries them over from the contract that it started from.
CARRIED = ("task_class", "metadata", "evidence_required")
TAKE_JSON = ("network_response_shape", "extracted_data_schema", "url_status")
MAX_ROWS = 100
_PATH = re.compile(r"(\w+)(?:\[(\d+)\])?(?:\.(\w+))?\S*: (.+)", re.DOTALL)


def _cell(label: str) -> forms.CharField:
    widget = forms.TextInput({"aria-label": label, "autocomplete": "off", "spellcheck": "false"})
    return forms.CharField(label=label, required=False, strip=False, widget=widget)


def _choice(label: str, choices: Iterable[tuple[str, str]], initial: str = "") -> forms.ChoiceField:
    widget = forms.Select({"aria-label": label})
    return forms.ChoiceField(
        label=label, required=False, choices=[*choices], initial=initial, widget=widget
    )


def _kinds(kinds: Any) -> list[tuple[str, str]]:
    return [("", "Choose…"), *((kind, CONDITIONS[kind]) for kind in get_args(kinds))]


class Row(forms.Form):
    """A row in which `essential` is all blank is left out."""

    essential: tuple[str, ...] = ("kind", "value")

    @property
    def is_filled(self) -> bool:
        return any(self[name].value() for name in self.essential)

    @classmethod
    def cells(cls, item: Document) -> Document:
        return item | {"value": as_text(item.get("value"))}

    def item(self) -> Document:
        item = dict(self.cleaned_data)
        if item["kind"] in TAKE_JSON:
            with suppress(ValueError, RecursionError):  # as text, the contract says what is wrong
                item["value"] = strict_json.parse(item["value"])
        return item | {"value": item["value"] or None}


class StepRow(Row):
    essential = ("name", "test_data_symbolic_ref")

    action_kind = _choice("Action", ((kind, kind.capitalize()) for kind in ACTION_RULES), "click")
    name = _cell("Control, address or key")
    test_data_symbolic_ref = _cell("With input")
    expected_roles = _cell("Roles")
    within = _cell("In the row of")
    position = forms.IntegerField(
        label="Match", required=False, widget=forms.NumberInput({"aria-label": "Match"})
    )
    outcome_target = forms.BooleanField(required=False, widget=forms.HiddenInput)

    @classmethod
    def cells(cls, item: Document) -> Document:
        return item | {"expected_roles": ", ".join(item.get("expected_roles", ()))}

    def item(self) -> Document:
        given = {name: value for name, value in self.cleaned_data.items() if value != ""}
        roles = self.cleaned_data["expected_roles"].replace(",", " ").split()
        return given | {"expected_roles": roles}


class InputRow(Row):
    essential = ("name", "value")

    name = _cell("Input")
    value = _cell("Value, or a secret's name")
    is_secret = forms.BooleanField(
        label="Secret", required=False, widget=forms.CheckboxInput({"aria-label": "Secret"})
    )

    def item(self) -> Document:
        return dict(self.cleaned_data)


class PostconditionRow(Row):
    kind = _choice("Postcondition", _kinds(PostconditionKind))
    value = _cell("Value")
    required = forms.BooleanField(
        required=False, initial=True, widget=forms.CheckboxInput({"aria-label": "Required"})
    )


class ForbiddenRow(Row):
    kind = _choice("Forbidden state", _kinds(ForbiddenKind))
    value = _cell("Value")


class TaskForm(forms.Form):
    use_required_attribute = False

    id = forms.CharField(
        required=False, help_text="Letters, digits and hyphens, such as create-project."
    )
    goal = forms.CharField(
        required=False, help_text="One sentence. With no steps, a model explores from it."
    )
    start_url = forms.CharField(
        label="Start address", required=False, help_text="A live run needs one."
    )
    carried = forms.JSONField(required=False, widget=forms.HiddenInput)

    def clean_carried(self) -> Document:
        carried = self.cleaned_data["carried"] or {}
        if not isinstance(carried, dict) or not isinstance(carried.get("preconditions", []), list):
            raise forms.ValidationError("Open the contract again.")
        return carried


class BudgetForm(forms.Form):
    max_steps = forms.IntegerField(label="Steps")
    max_attempts = forms.IntegerField(label="Attempts")
    max_wall_seconds = forms.FloatField(label="Seconds")
    max_model_calls = forms.IntegerField(label="Model calls")
    max_usd = forms.FloatField(label="US dollars")


ROWS: dict[str, type[Row]] = {
    "inputs": InputRow,
    "steps": StepRow,
    "postconditions": PostconditionRow,
    "forbidden_states": ForbiddenRow,
}


def fits_the_form(document: Document) -> bool:
    """A text box would drop a line break, and Django refuses a request with too many fields."""
    shown = {key: value for key, value in document.items() if key not in CARRIED}
    rows = sum(len(document.get(name, ())) for name in ROWS)
    return rows <= MAX_ROWS and not re.search(r"\\[nr]", json.dumps(shown).replace("\\\\", ""))


class Editor:
    """The forms of one contract: unbound from a document, or bound to what was posted."""

    def __init__(self, *, document: Document | None = None, data: QueryDict | None = None) -> None:
        given = _initial(document or {})
        self.task = TaskForm(data, initial=given["task"])
        self.budget = BudgetForm(data, initial=given["budget"], prefix="budget")
        self.tables = {
            name: forms.formset_factory(row, max_num=MAX_ROWS)(
                data, initial=None if data else [*map(row.cells, given[name])], prefix=name
            )
            for name, row in ROWS.items()
        }

    def is_valid(self) -> bool:
        tables_are_valid = all(table.is_valid() for table in self.tables.values())
        if not (self.task.is_valid() and self.budget.is_valid() and tables_are_valid):
            return False
        names: set[str] = set()
        for row in self._filled("inputs"):
            if (name := row.cleaned_data["name"]) in names:
                row.add_error("name", "Another input has this name.")
                return False
            names.add(name)
        return True

    def document(self) -> Document:
        task = self.task.cleaned_data
        items = {name: [row.item() for row in self._filled(name)] for name in ROWS}
        start = [{"kind": "start_url", "value": task["start_url"]}] if task["start_url"] else []
        return {
            "id": task["id"],
            "goal": task["goal"],
            **{key: task["carried"][key] for key in CARRIED if key in task["carried"]},
            "preconditions": start + task["carried"].get("preconditions", []),
            **items,
            "inputs": {
                each["name"]: {"secret": each["value"]} if each["is_secret"] else each["value"]
                for each in items["inputs"]
            },
            "budget": self.budget.cleaned_data,
        }

    def point_at(self, message: str) -> None:
        """Repeat a refusal beside the field whose path it names."""
        if not (found := _PATH.fullmatch(message.partition(": ")[2])):
            return
        part, index, field, problem = found.groups()
        form: forms.Form | None = None
        if part == "inputs":
            named = (row for row in self._filled(part) if row.cleaned_data["name"] == field)
            form, field = next(named, None), "value"
        elif part in ROWS and index:
            form, field = self._filled(part)[int(index)], field or "name"
        elif part == "budget":
            form = self.budget
        elif part != "preconditions":
            form, field = self.task, part
        elif index == "0" and self.task.cleaned_data["start_url"]:
            form, field = self.task, "start_url"
        if form and field in form.fields:
            form.add_error(field, problem[0].upper() + problem[1:])

    def _filled(self, name: str) -> list[Row]:
        return [row for row in self.tables[name] if row.is_filled]


def _initial(document: Document) -> Document:
    before = document.get("preconditions", [])
    starts = [each["value"] for each in before if each["kind"] == "start_url"]
    carried = {key: document[key] for key in CARRIED if key in document}
    carried["preconditions"] = [each for each in before if each["kind"] != "start_url"]
    inputs = [
        {"name": name, "value": value}
        if isinstance(value, str)
        else {"name": name, "value": value["secret"], "is_secret": True}
        for name, value in document.get("inputs", {}).items()
    ]
    return {name: document.get(name, []) for name in ROWS} | {
        "task": document | {"start_url": "".join(starts), "carried": carried},
        "budget": Budget().model_dump() | document.get("budget", {}),
        "inputs": inputs,
    }
