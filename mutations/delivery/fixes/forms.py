from collections.abc import Sequence
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from mutations.delivery.fixes.queries import Offer
from mutations.delivery.forms import BranchForm, PatchForm

OWN = "own"


class ChoiceForm(forms.Form):
    proposal = forms.ChoiceField(
        error_messages={
            "required": "Choose a proposal, or write your own.",
            "invalid_choice": "That proposal can no longer be chosen. Look at them again.",
        }
    )

    def __init__(self, data: QueryDict | None, offers: Sequence[Offer]) -> None:
        first = next((offer.id for offer in offers if offer.is_untried), OWN)
        super().__init__(data, initial={"proposal": first})
        self.offers = {offer.id: offer for offer in offers if offer.can_be_chosen}
        names = [*self.offers, OWN]
        self.fields["proposal"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]

    @property
    def offer(self) -> Offer | None:
        """None for the person's own."""
        return self.offers.get(self.cleaned_data["proposal"])


class WorkForm(PatchForm, BranchForm):
    """Who implements it. With nothing filled in, the target's coding agent does, if it has one."""

    waits = forms.BooleanField(label="Leave it for your team's own agent", required=False)

    def __init__(
        self,
        data: QueryDict | None,
        files: "MultiValueDict[str, UploadedFile[Any]] | None",
        *,
        has_agent: bool,
    ) -> None:
        super().__init__(data, files)
        self.order_fields(["waits", "patch", "file", "branch"])
        self.fields["branch"].required = False
        self.fields["branch"].label = "Or a branch"
        self.fields["patch"].widget.attrs["rows"] = 5
        if not has_agent:
            del self.fields["waits"]

    def clean_branch(self) -> str:
        return super().clean_branch() if self.cleaned_data["branch"] else ""

    def clean(self) -> dict[str, Any]:
        patch = self.cleaned_data.get("file") or self.cleaned_data.get("patch", "")
        ways = {
            "patch": patch if patch.strip() else None,
            "branch": self.cleaned_data.get("branch", ""),
            "waits": self.cleaned_data.get("waits", False),
        }
        if sum(map(bool, ways.values())) > 1:
            raise forms.ValidationError("Give only one: a patch, a branch, or your team's agent.")
        return ways
