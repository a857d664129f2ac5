from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.http import SignedInRequest
from darwin_site.registry import Link, Section
from vault import hooks


def sections(request: SignedInRequest) -> Iterator[Section]:
    pages = sorted(hooks.pages, key=lambda page: page.order)
    urls = {page: reverse(page.url_name) for page in pages if request.user.has_role(page.role)}
    here = max(filter(request.path.startswith, urls.values()), key=len, default=None)
    links = [Link(page.label, url, page.icon, url == here) for page, url in urls.items()]
    if links:
        yield Section("Vault", links, order=60)
