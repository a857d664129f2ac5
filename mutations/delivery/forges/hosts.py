"""What hosts such as Vercel and Netlify report about a commit, and which report is a target's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from darwin_site.lib.outbound import HttpReply
from mutations.delivery.forges.base import HostPreview
from mutations.delivery.forges.client import CommitStatus
from mutations.targets.models import Target

MAX_NAMED = 8

# Vercel adds the project, after a dash, only where a repository has several.
_PROJECT = r"(?: [-\u2013] (.+))?"
_VERCEL_STATUS = re.compile(f"Vercel{_PROJECT}")
_PREVIEW_ENVIRONMENT = re.compile(f"Preview{_PROJECT}", re.IGNORECASE)
_PRODUCTION_ENVIRONMENT = re.compile(f"Production{_PROJECT}", re.IGNORECASE)
_NETLIFY_STATUS = re.compile(r"netlify/(.+)/deploy-preview|deploy/netlify")
_SKIPPED = re.compile(r"cancell?ed|skipped", re.IGNORECASE)
_OWN_SUBDOMAIN = re.compile(r"([^.]+)\.(?:vercel|netlify)\.app")
_SIGN_IN_HOSTS = re.compile(r"vercel\.com|app\.netlify\.com|[^.]+\.cloudflareaccess\.com")
_NO_ADDRESS = "The host has built it, but Darwin sees no address. The token must read Deployments."


def is_vercels(status: CommitStatus) -> bool:
    return bool(_VERCEL_STATUS.fullmatch(status.context))


def is_production(environment: str) -> bool:
    return bool(_PRODUCTION_ENVIRONMENT.fullmatch(environment))


def previewed_project(environment: str) -> str | None:
    """None for an environment of another name, which may be anything, such as a test's."""
    found = _PREVIEW_ENVIRONMENT.fullmatch(environment)
    return (found[1] or "") if found else None


def announced(statuses: Iterable[CommitStatus], *, by_any_host: bool) -> list[HostPreview]:
    """Vercel's and Netlify's statuses, or else `by_any_host` those with "preview" in their name."""
    known, others = [], []
    for status in statuses:
        if found := _NETLIFY_STATUS.fullmatch(status.context):
            known.append(_as_preview(status, found[1] or "", status.target_url))
        elif found := _VERCEL_STATUS.fullmatch(status.context):
            known.append(_as_preview(status, found[1] or "", ""))  # its link is to the build's log
        elif by_any_host and "preview" in status.context.lower():
            others.append(_as_preview(status, status.context, status.target_url))
    return known or [preview for preview in others if preview.state != "unknown"]


def choose(target: Target, previews: Sequence[HostPreview]) -> HostPreview | None:
    """Never another project's: skills that were replayed there would judge the wrong site."""
    if not previews:
        return None
    by_project = {preview.project.lower(): preview for preview in previews}
    if wanted := target.host_project.lower():
        only = by_project.get("") if len(by_project) == 1 else None
        lacking = f"The host has reported no preview of {target.host_project}."
        return by_project.get(wanted) or only or _undecided(lacking, previews)
    if namesake := _namesake(target, list(by_project)):
        return by_project[namesake]
    built = [preview for preview in by_project.values() if preview.state != "skipped"]
    if len(built) > 1:
        return _undecided("The host builds several projects from this repository.", built)
    return built[0] if built else previews[0]


def asks_for_sign_in(reply: HttpReply) -> bool:
    """A redirect elsewhere is the application's own, as to its login page."""
    if 300 <= reply.status < 400:
        destination = re.match(r"https://([^/?#]+)", reply.headers.get("location", ""))
        return bool(destination and _SIGN_IN_HOSTS.fullmatch(destination[1].lower()))
    return reply.status in (401, 403)


def _as_preview(status: CommitStatus, project: str, url: str) -> HostPreview:
    state, said = status.as_check().state, status.description or ""
    preview = HostPreview("building", project=project)
    if state == "pending":
        return preview
    if state == "failed":
        return replace(preview, state="failed", reason=said)
    # Both hosts report a build that they skipped as a success, and Netlify links its log.
    if _SKIPPED.search(said) or url.startswith("https://app.netlify.com/"):
        return replace(preview, state="skipped", reason=said)
    if not url:
        return replace(preview, state="unknown", reason=_NO_ADDRESS)
    return replace(preview, state="ready", url=url)


def _namesake(target: Target, projects: list[str]) -> str:
    """The one project that is named as production's address or the target's folder is."""
    subdomain = _OWN_SUBDOMAIN.fullmatch(urlsplit(target.production_url).hostname or "")
    name = PurePosixPath(target.folder).name.lower() or target.slug
    for matching in (
        [project for project in projects if subdomain and project == subdomain[1]],
        [project for project in projects if project == name],
        [project for project in projects if project.endswith(f"-{name}")],
    ):
        if len(matching) == 1:
            return matching[0]
    return ""


def _undecided(cause: str, previews: Sequence[HostPreview]) -> HostPreview:
    names = ", ".join(
        sorted(preview.project for preview in previews if preview.project)[:MAX_NAMED]
    )
    fix = f"An admin can name this target's under Setup, as its project at the host: {names}."
    return HostPreview("unknown", reason=f"{cause} {fix}")
