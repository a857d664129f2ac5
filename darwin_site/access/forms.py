from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import authenticate, password_validation
from django.db.models import Q, QuerySet
from django.http import QueryDict

from darwin_site.access import services
from darwin_site.access.http import SignedInRequest
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import MergeMixin
from darwin_site.core.forms import FilterForm

ALL, SOME = "all", "some"
NEVER = "never"


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        strip=False,
        max_length=1_000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters. Not a common password, and not like your name.",
    )

    def __init__(self, *args: Any, person: User | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.person = person

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        owner = self.person or User(username=self.cleaned_data.get("username", ""))
        password_validation.validate_password(password, owner)
        return password


class FirstAdminForm(NewPasswordForm):
    username = forms.CharField(
        max_length=150, widget=forms.TextInput({"autofocus": True, "autocomplete": "username"})
    )
    field_order = ["username"]


class TokenForm(forms.Form):
    label = forms.CharField(max_length=80, help_text="What will use this token.")
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[*((days, f"In {days} days") for days in (7, 30, 90, 365)), (NEVER, "Never")],
        initial=services.USUAL_TOKEN_DAYS,
        coerce=lambda days: None if days == NEVER else int(days),
        empty_value=services.USUAL_TOKEN_DAYS,  # type: ignore[arg-type]
        required=False,
    )


class OwnPasswordForm(forms.Form):
    """For what an open browser alone must not do. Wrong ones count as they do at signing in."""

    password = forms.CharField(
        label="Your password",
        strip=False,
        max_length=1_000,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )

    def __init__(self, request: SignedInRequest, data: QueryDict | None) -> None:
        super().__init__(data)
        self.request = request

    def clean_password(self) -> None:
        name, password = self.request.user.username, self.cleaned_data["password"]
        if not authenticate(self.request, username=name, password=password):
            raise forms.ValidationError("That is not your password.")


class EmailForm(OwnPasswordForm):
    email = forms.EmailField(
        label="New address",
        max_length=254,
        required=False,
        help_text="Leave it empty to have none, which needs no link.",
    )
    field_order = ["email"]


class CodeForm(forms.Form):
    code = forms.CharField(
        max_length=40,
        widget=forms.TextInput(
            {"autofocus": True, "autocomplete": "one-time-code", "autocapitalize": "none"}
        ),
        help_text="The six digits from your authenticator app, or a recovery code.",
    )


class FirstCodeForm(forms.Form):
    code = forms.CharField(
        max_length=40,
        widget=forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric"}),
        help_text="The six digits that the app then shows.",
    )


class OwnFirstCodeForm(OwnPasswordForm, FirstCodeForm):
    pass


class AccessForm(forms.Form):
    """What an invitation and a person's page both set."""

    email = forms.EmailField(required=False, max_length=254)
    role = forms.TypedChoiceField(
        choices=Role.choices,
        coerce=Role,
        initial=Role.VIEWER,
        help_text="Each role may do all that those before it may.",
    )
    sees = forms.ChoiceField(
        choices=[(ALL, "All targets, present and future"), (SOME, "Only the targets ticked below")],
        initial=ALL,
        required=False,
        widget=forms.RadioSelect,
    )
    targets = forms.ModelMultipleChoiceField(
        services.all_targets(),
        to_field_name="slug",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="A limited person has no Intake or Learning, and writes no contracts. "
        "Admins cannot be limited.",
    )

    def clean(self) -> None:
        """Leaves in `targets` the slugs of the limit, or None for no limit."""
        if "targets" not in self.cleaned_data:
            return
        ticked = [target.slug for target in self.cleaned_data["targets"]]
        sees = self.cleaned_data.pop("sees", "")
        if sees != SOME and set(ticked) - set(self.initial.get("targets", ())):
            self.add_error("sees", "You ticked a target. Choose the second option, or untick it.")
        elif sees:
            self.cleaned_data["targets"] = ticked if sees == SOME else None
        else:  # a request that does not speak of the limit never lifts it
            self.cleaned_data["targets"] = self.initial.get("limit")


class PersonForm(MergeMixin, AccessForm):
    def __init__(self, person: User, data: QueryDict | None) -> None:
        limit = person.target_limit
        initial = {"role": person.role, "email": person.email, "limit": limit}
        initial |= {"sees": ALL if limit is None else SOME, "targets": limit or []}
        super().__init__(data, initial=initial)
        self.person = person
        # The page only tells what the provider sets. A page from before then is refused.
        if person.uses_sso and "role" not in self.data:
            del self.fields["role"], self.fields["email"]
        if person.has_targets_from_sso and "sees" not in self.data:
            del self.fields["sees"], self.fields["targets"]

    def save(self, actor: User) -> None:
        """An admin is never limited, so a limit ends before the role changes, or begins after."""
        chosen = {**self.initial, "targets": self.initial["limit"], **self.cleaned_data}
        if chosen["targets"] is None:
            services.limit_targets(actor, self.person, None)
        services.change_user(actor, self.person, role=chosen["role"], email=chosen["email"])
        services.limit_targets(actor, self.person, chosen["targets"])


class InvitationForm(AccessForm):
    username = forms.CharField(
        max_length=150,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
        help_text="What they will sign in with: letters, digits and @ . + - _",
    )
    by_email = forms.BooleanField(label="Email them their link", required=False)
    field_order = ["username"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not settings.DARWIN_SENDS_EMAIL:
            self.fields["by_email"].disabled = True
            self.fields["by_email"].help_text = "Needs EMAIL_URL. Until then you pass the link on."


class PeopleFilter(FilterForm):
    q = forms.CharField(label="Name or email", max_length=254)
    role = forms.ChoiceField(choices=[("", "Any"), *Role.choices])
    state = forms.ChoiceField(
        choices=[("", "Any"), ("active", "Active"), ("deactivated", "Deactivated")]
    )

    def narrow(self, found: QuerySet[User]) -> QuerySet[User]:
        if not self.is_valid():
            return found.none()
        if text := self.cleaned_data["q"]:
            found = found.filter(Q(username__icontains=text) | Q(email__icontains=text))
        if role := self.cleaned_data["role"]:
            found = found.filter(groups__name=role)
        if state := self.cleaned_data["state"]:
            found = found.filter(is_active=state == "active")
        return found
