"""The search box: the menu's pages, and whatever each package finds for this person."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from darwin_site.access.http import SignedInRequest
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.search import MAX_LENGTH, Query, Result
from darwin_site.navigation import Menu
from harness import search as harness
from intake import search as intake
from learning import search as learning
from mutations import search as mutations
from vault import search as vault

SUGGESTIONS = 10
SUGGESTIONS_OF_A_KIND = 5
RESULTS_OF_A_KIND = 50

# Of two results that match equally well, the one from the earlier source comes first.
SOURCES = [mutations.find, vault.find, harness.find, intake.find, learning.find]


@never_cache
def search(request: SignedInRequest) -> HttpResponse:
    """htmx is given a few suggestions, and a browser the page."""
    suggests = "HX-Request" in request.headers
    limit = SUGGESTIONS_OF_A_KIND if suggests else RESULTS_OF_A_KIND
    menu, text = Menu(request), request.GET.get("find", "")[:MAX_LENGTH]
    query = Query(request.user, text, limit, in_view=menu.target.slug if menu.target else "")
    results = _find(query, menu) if query.words else []
    shown = results[:SUGGESTIONS] if suggests else results
    has_more = shown != results or limit in Counter(result.kind for result in results).values()
    template = "search/_suggestions.html" if suggests else "search/results.html"
    return render(request, template, {"query": query, "results": shown, "has_more": has_more})


def _find(query: Query, menu: Menu) -> list[Result]:
    found = chain(_pages(query, menu), *(find(query) for find in SOURCES), _people(query))
    return sorted(found, key=query.distance)


def _pages(query: Query, menu: Menu) -> Iterator[Result]:
    pages = [Result("Page", link.label, link.url, where) for where, link in menu.pages()]
    matching = (page for page in pages if query.is_in(page.title, page.where))
    return islice(sorted(matching, key=query.distance), query.limit)


def _people(query: Query) -> Iterator[Result]:
    if query.user.has_role(Role.ADMIN):
        for person in query.among(User.objects.all(), "username", "email"):
            yield Result("Person", str(person), reverse("people:person", args=[person.public_id]))
