from collections.abc import Iterator

from django.conf import settings
from django.urls import reverse

from darwin_site.access.services import all_targets, count_by_role
from darwin_site.access.sso.provider import ALL_TARGETS
from darwin_site.access.throttling import locked_names
from darwin_site.core.reports import Diagnosis, Metric
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import dashboard_url


def health_checks() -> Iterator[Diagnosis]:
    if settings.DARWIN_OIDC is None:
        return
    from darwin_site.access.sso.protocol import discover

    try:
        discover(settings.DARWIN_OIDC)
    except Refusal as refusal:
        fix = "Check DARWIN_OIDC_ISSUER. Until then, only people with a password can sign in."
        yield Diagnosis("Single sign-on", "broken", refusal.message, fix)
    else:
        back = dashboard_url(reverse("access:sso_callback"))
        yield Diagnosis(
            "Single sign-on", "ok", f"{settings.DARWIN_OIDC.issuer}, returning to {back}"
        )
    yield from check_group_targets()


def check_group_targets() -> Iterator[Diagnosis]:
    mapped = settings.DARWIN_OIDC.targets.values() if settings.DARWIN_OIDC else ()
    known = {ALL_TARGETS, *all_targets().values_list("slug", flat=True)}
    if unknown := sorted({slug for slugs in mapped for slug in slugs} - known):
        detail = f"There is no target called {' or '.join(unknown)}, so no group is given it."
        yield Diagnosis("Targets by group", "missing", detail, "Correct DARWIN_OIDC_TARGETS.")


def metrics() -> Iterator[Metric]:
    yield Metric("people", "Active people.", count_by_role().items(), by=["role"])
    yield Metric(
        "locked_names", "Names locked by wrong passwords or codes.", [(len(locked_names()),)]
    )
