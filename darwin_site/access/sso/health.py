from collections.abc import Iterator

from django.conf import settings
from django.urls import reverse

from darwin_site.addresses import dashboard_url
from darwin_site.errors import Refusal
from darwin_site.registry import Finding


def check() -> Iterator[Finding]:
    if settings.DARWIN_OIDC is None:
        return
    from darwin_site.access.sso.protocol import discover

    try:
        discover(settings.DARWIN_OIDC)
    except Refusal as refusal:
        fix = "Check DARWIN_OIDC_ISSUER. Until then, only people with a password can sign in."
        yield Finding("Single sign-on", "broken", refusal.message, fix)
    else:
        back = dashboard_url(reverse("access:sso_callback"))
        yield Finding("Single sign-on", "ok", f"{settings.DARWIN_OIDC.issuer}, returning to {back}")
