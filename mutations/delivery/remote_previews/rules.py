"""What passes between a reviewer's browser and a preview, which believes that it is on loopback."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Header = tuple[str, str]

PASS_COOKIE, STATE_COOKIE = "darwin_preview", "darwin_preview_state"
OWN_COOKIE = re.compile(rf"\s*(__Host-)?({PASS_COOKIE}|{STATE_COOKIE})\s*=", re.IGNORECASE)
HOP_BY_HOP = "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|content-length"
# What a proxy in front of Darwin says about the reviewer may be a credential.
NOT_FOR_THE_PREVIEW = re.compile(
    f"{HOP_BY_HOP}|host|accept-encoding|expect|forwarded|x-forwarded-.*|x-real-ip|cf-.*"
    "|x-auth-request-.*|x-amzn-oidc-.*|x-goog-iap-.*|x-ms-token-.*"
)
# What would give orders to that proxy or a shared cache, or outlast the preview.
NOT_FOR_THE_BROWSER = re.compile(
    f"{HOP_BY_HOP}|date|server|x-accel-.*|x-sendfile|(.*-)?cache-control|surrogate-.*"
    "|strict-transport-security|alt-svc|clear-site-data"
)
TEXT = re.compile(r"text/|[^;]*(json|javascript|xml)", re.IGNORECASE)


@dataclass(frozen=True)
class Origins:
    public: str
    local: str

    def for_the_preview(self, headers: Iterable[Header]) -> Iterator[Header]:
        yield "Accept-Encoding", "identity"  # so that addresses can be found in the reply
        for name, value in headers:
            if name.lower() == "cookie":
                if kept := [each for each in value.split(";") if not OWN_COOKIE.match(each)]:
                    yield name, ";".join(kept).strip()
            elif name.lower() == "referer":
                if value.startswith(f"{self.public}/"):
                    yield name, value.replace(self.public, self.local, 1)
            elif not NOT_FOR_THE_PREVIEW.fullmatch(name.lower()):
                yield name, value.replace(self.public, self.local)

    def for_the_browser(self, headers: Iterable[Header]) -> Iterator[Header]:
        yield "Cache-Control", "private, no-cache"
        for name, value in headers:
            if name.lower() == "set-cookie":
                if not OWN_COOKIE.match(value):  # without a domain, it stays on this preview
                    yield name, re.sub(r"(?i);\s*domain\s*=[^;]*", "", value)
            elif not NOT_FOR_THE_BROWSER.fullmatch(name.lower()):
                yield name, value.replace(self.local, self.public)

    def rewrite(self, body: bytes, content_type: str) -> bytes:
        """Laravel and Rails write whole addresses into their pages, and PHP escapes the slashes."""
        if TEXT.match(content_type):
            for slash in ("/", r"\/"):
                local, public = (each.replace("/", slash) for each in (self.local, self.public))
                body = body.replace(local.encode(), public.encode())
        return body


def own_path(text: str) -> str:
    """`text`, if it is a path that a browser would not take for another host's address."""
    return text if re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", text) else "/"
