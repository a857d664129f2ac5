from typing import Any, cast

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as _registers_groups  # noqa: F401
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest

from darwin_site.access import people, tokens
from darwin_site.access.models import ApiToken, User
from darwin_site.access.roles import Role
from darwin_site.audit.admin import ReadOnlyAdmin

admin.site.unregister(Group)  # the groups are the five roles, which cannot be edited


class UserForm(forms.ModelForm[User]):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=Role, initial=Role.VIEWER)

    class Meta:
        model = User
        fields = ["username", "email", "role", "is_active"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["role"] = self.instance.role


@admin.register(User)
class UserAdmin(admin.ModelAdmin[User]):
    form = UserForm
    list_display = ["username", "role", "email", "is_active", "last_login"]
    list_filter = ["is_active", "groups"]
    search_fields = ["username", "email"]
    actions = ["make_link"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        return ["username"] if obj else ["is_active"]

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        actor, role = cast(User, request.user), form.cleaned_data["role"]
        if change:
            people.change_user(actor, obj, role=role, active=obj.is_active, email=obj.email)
        else:
            obj.pk = people.add_user(actor, obj.username, role, email=obj.email).pk
            self.make_link(request, User.objects.filter(pk=obj.pk))

    @admin.action(description="Make a link to choose a password")
    def make_link(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            link = people.password_link(cast(User, request.user), user)
            self.message_user(request, f"Give {user} this one-time link: {link}")


@admin.register(ApiToken)
class ApiTokenAdmin(ReadOnlyAdmin[ApiToken]):
    list_display = ["label", "user", "created_at", "last_used_at", "revoked_at"]
    exclude = ["secret_hash"]
    list_select_related = ["user"]
    search_fields = ["label", "user__username"]
    actions = ["revoke"]

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, queryset: QuerySet[ApiToken]) -> None:
        for token in queryset:
            tokens.revoke_token(cast(User, request.user), token)
