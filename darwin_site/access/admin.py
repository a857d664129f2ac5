"""The bare rows. People and tokens are changed on the Admin workspace's own pages."""

from django.contrib import admin
from django.contrib.auth import admin as _registers_groups  # noqa: F401
from django.contrib.auth.models import Group

from darwin_site.access.models import ApiToken, Authenticator, Identity, SignInPolicy, User
from darwin_site.audit.admin import ReadOnlyAdmin

admin.site.unregister(Group)  # the groups are the five roles, which cannot be edited


@admin.register(User)
class UserAdmin(ReadOnlyAdmin[User]):
    list_display = ["username", "public_id", "is_active", "created_at", "last_login"]
    exclude = ["password"]
    search_fields = ["username", "email", "=public_id"]


@admin.register(Identity)
class IdentityAdmin(ReadOnlyAdmin[Identity]):
    list_display = ["user", "issuer", "subject", "created_at"]
    list_select_related = ["user"]
    search_fields = ["user__username", "=subject"]


@admin.register(Authenticator)
class AuthenticatorAdmin(ReadOnlyAdmin[Authenticator]):
    list_display = ["user", "created_at", "locked_until"]
    exclude = ["encrypted_secret", "recovery_hashes"]
    list_select_related = ["user"]


@admin.register(SignInPolicy)
class SignInPolicyAdmin(ReadOnlyAdmin[SignInPolicy]):
    list_display = ["__str__", "requires_codes"]


@admin.register(ApiToken)
class ApiTokenAdmin(ReadOnlyAdmin[ApiToken]):
    list_display = ["label", "user", "created_at", "last_used_at", "expires_at", "revoked_at"]
    exclude = ["secret_hash"]
    list_select_related = ["user"]
    search_fields = ["label", "user__username", "=public_id"]
