"""A forge's REST API: the fields that Darwin reads, and the client that reads them.

Gitea follows GitHub's names for all of these fields.
"""

import functools
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlencode

from django.core.cache import cache
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
)

from darwin_site.errors import Refusal, first_problem
from darwin_site.lib import outbound
from darwin_site.lib.hashing import digest
from darwin_site.lib.outbound import HttpReply
from darwin_site.lib.wording import one_line
from mutations.delivery.forges.base import CommitCheck, PullRequest, TryLater
from mutations.targets.models import Target

MAX_URL_LENGTH = 500

Name = Annotated[str, AfterValidator(lambda text: one_line(text)[:255])]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
T = TypeVar("T")
SECONDS = 30
MAX_REPLY_BYTES = 30_000_000
MAX_CACHED_BYTES = 300_000
CACHE_SECONDS = 3_600
MAX_ITEMS = 3_000
AFTER_AN_ERROR_SECONDS = 15
AFTER_A_LIMIT_SECONDS = 60
MAX_WAIT_SECONDS = 3_600


def _web_address(url: str | None) -> str:
    """Anybody who may report a check chooses its link, and Darwin's pages show it."""
    usable = isinstance(url, str) and url.startswith(("https://", "http://")) and url.isprintable()
    return url if url and usable and len(url) <= MAX_URL_LENGTH else ""


Link = Annotated[str, BeforeValidator(_web_address)]


class ForgeUser(BaseModel):
    login: Name


class PullRef(BaseModel):
    ref: Name
    label: Name = ""
    sha: str

    def is_branch(self, branch: str) -> bool:
        """Once the branch is deleted, Gitea keeps its name only in the label."""
        return branch in (self.ref, self.label)


class Numbered(BaseModel):
    number: int


class Issue(Numbered):
    html_url: Link
    body: str | None = None


class Pull(Numbered):
    state: Literal["open", "closed"]
    html_url: Link
    head: PullRef
    base: PullRef
    merged: bool
    draft: bool = False
    mergeable: bool | None = None
    merge_commit_sha: str | None = None
    merged_by: ForgeUser | None = None

    def describe(self, *, closed_by: ForgeUser | None = None, queued: bool = False) -> PullRequest:
        ended_by = self.merged_by if self.merged else closed_by
        return PullRequest(
            "merged" if self.merged else self.state,
            self.head.sha,
            self.base.ref,
            self.number,
            self.html_url,
            # Until the merge, GitHub puts a trial merge in this field.
            merge_commit=(self.merge_commit_sha or "") if self.merged else "",
            ended_by=ended_by.login if ended_by else "",
            queued=queued,
        )


class PullFile(BaseModel):
    filename: str
    status: str
    previous_filename: str | None = None


class CommitStatus(BaseModel):
    context: Name
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    target_url: Link = ""
    description: Name | None = None

    def as_check(self) -> CommitCheck:
        if self.state == "pending":
            return CommitCheck(self.context, "pending", self.target_url)
        passed = self.state in ("success", "skipped")
        return CommitCheck(self.context, "passed" if passed else "failed", self.target_url)


class PullReview(BaseModel):
    user: ForgeUser | None = None
    state: str
    dismissed: bool = False
    official: bool = True


class RepositorySettings(BaseModel):
    archived: bool = False
    private: bool = False
    allow_squash_merge: bool | None = None


class Declined(Refusal):
    """The forge understood, and did nothing. `said` is its reason, in its own words."""

    def __init__(self, code: str, message: str, http_status: int, said: str) -> None:
        super().__init__(code, message)
        self.http_status = http_status
        self.said = said


@contextmanager
def if_permitted() -> Iterator[None]:
    """For what only some tokens may read, or only some versions of a forge have."""
    try:
        yield
    except Declined as declined:
        if declined.http_status not in (403, 404):
            raise


class ForgeClient:
    """Handles the token, conditional requests, paging, rate limits and refusals.

    Paths start at the repository, as in `/pulls/7`. Nothing is retried here.
    """

    def __init__(
        self, target: Target, root: str, headers: Mapping[str, str], page_size: tuple[str, int]
    ) -> None:
        self.remote = target.remote
        self._token = target.token
        if not self._token:
            raise Refusal("no_token", f"{target} has no token for its forge. Add one under Setup.")
        self._root = root
        self._repository = f"{root}/repos/{self.remote.full_name}"
        self._headers = {
            "Authorization": f"Bearer {self._token}",
            "User-Agent": "Darwin",
            **headers,
        }
        self._page_size = page_size
        self._account = f"forge:{digest([root, self._token])}"

    def get(self, path: str, shape: type[T], **query: str | int) -> T:
        return self.parse(self.read(path, **query).body, shape)

    def account(self, shape: type[T], path: str = "") -> T:
        """Whose the token is."""
        return self.parse(self.send("GET", f"{self._root}/user{path}").body, shape)

    def pages(self, path: str, shape: type[T], *, under: str = "", **query: str | int) -> list[T]:
        """The first `MAX_ITEMS` of a list, which the forge may wrap `under` a key."""
        name, size = self._page_size
        listing: Any = list[shape] | None  # type: ignore[valid-type]
        items: list[T] = []
        number = 1
        while len(items) < MAX_ITEMS:
            # Pages are counted here, so the token never goes to an address that a reply names.
            reply = self.read(path, **query, **{name: size, "page": number})
            page = self.parse(reply.body, dict[str, Any]).get(under) if under else reply.body
            found = self.parse(page or [], listing) or []
            items += found
            if not found or (
                len(found) < size and 'rel="next"' not in reply.headers.get("link", "")
            ):
                break
            number += 1
        return items

    def read(self, path: str, **query: str | int) -> HttpReply:
        """An answer that has not changed costs nothing against the rate limit."""
        url = self._repository + path + (f"?{urlencode(query)}" if query else "")
        key = f"{self._account}:{digest(url)}"
        known: HttpReply | None = cache.get(key)
        reply = self.send(
            "GET", url, headers={"If-None-Match": known.headers["etag"]} if known else {}
        )
        if known and reply.status == 304:
            return known
        if "etag" in reply.headers and len(reply.body) <= MAX_CACHED_BYTES:
            cache.set(key, reply, CACHE_SECONDS)
        return reply

    def write(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> bytes:
        return self.send(method, self._repository + path, body).body

    def send(
        self,
        method: str,
        url: str,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> HttpReply:
        if (wait := cache.get(self._account, 0) - time.time()) > 0:
            raise self._limited(wait)
        sent = {**self._headers, **(headers or {})}
        content = None
        if body is not None:
            content, sent["Content-Type"] = json.dumps(body).encode(), "application/json"
        reply = outbound.send(
            method, url, seconds=SECONDS, headers=sent, content=content, max_bytes=MAX_REPLY_BYTES
        )
        if reply.status >= 300 and reply.status != 304:
            raise self._explain(reply)
        return reply

    def parse(self, reply: Any, shape: type[T]) -> T:
        adapter: TypeAdapter[T] = _adapter(shape)  # type: ignore[arg-type]
        try:
            if isinstance(reply, bytes):
                return adapter.validate_json(reply)
            return adapter.validate_python(reply)
        except ValidationError as error:
            # Not a definite no: a proxy may have replaced the reply to something that was done.
            message = f"{self.remote.host} gave a reply that Darwin cannot read: "
            raise TryLater(
                "forge_reply_invalid", message + first_problem(error), AFTER_AN_ERROR_SECONDS
            ) from None

    def rate_limit(self, reply: HttpReply) -> TryLater:
        """Hold back every request with this token for as long as the forge asks."""
        asked, reset = (
            reply.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset")
        )
        wait: float = AFTER_A_LIMIT_SECONDS
        if asked.isdecimal():
            wait = float(asked)
        elif reset.isdecimal() and reply.headers.get("x-ratelimit-remaining") == "0":
            wait = float(reset) - time.time()
        wait = min(max(wait, 1), MAX_WAIT_SECONDS)
        cache.set(self._account, time.time() + wait, int(wait) + 1)
        return self._limited(wait)

    def _limited(self, seconds: float) -> TryLater:
        message = f"{self.remote.host} limits the token's requests for another {seconds:.0f} s."
        return TryLater("rate_limited", message, seconds)

    def _explain(self, reply: HttpReply) -> Refusal:
        host, name, status = self.remote.host, self.remote.full_name, reply.status
        said = _words(reply.body).replace(self._token, "[token]")[:400]
        exhausted = reply.headers.get("x-ratelimit-remaining") == "0" or "rate limit" in said
        if status == 429 or (status == 403 and (exhausted or "retry-after" in reply.headers)):
            return self.rate_limit(reply)
        if status >= 500 or status == 408:
            message = f"{host} answered with status {status}."
            return TryLater("forge_unavailable", message, AFTER_AN_ERROR_SECONDS)
        code, message = "forge_refused", f"{host} refused, with status {status}: {said}"
        if status < 400:
            code, message = "repository_moved", f"{name} has moved. Enter its address under Setup."
        elif status == 401:
            code, message = "token_refused", f"{host} refuses the token. Enter one under Setup."
        elif status == 403:
            needs = reply.headers.get("x-accepted-github-permissions", "")[:100]
            code = "forge_forbidden"
            message = f"The token may not do this on {host}: {said}" + (needs and f" ({needs})")
        elif status == 404:
            code, message = "forge_not_found", f"{host} shows the token no such thing in {name}."
        return Declined(code, message, status, said)


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _words(body: bytes) -> str:
    """The reasons in an error's JSON, as one printable line."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        error = json.loads(body)
        details = [
            e.get("message") if isinstance(e, dict) else e for e in error.get("errors") or []
        ]
        return one_line(" ".join(str(part) for part in (error.get("message"), *details) if part))
    return ""
