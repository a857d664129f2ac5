"""What the search box finds in the vault: documents by their topic or id, never by their text."""

from collections.abc import Iterator

from darwin_site.core.search import Query, Result
from vault import access


def find(query: Query) -> Iterator[Result]:
    for document in query.among(access.documents(query.user), "topic", "doc_id"):
        yield Result("Document", document.topic, document.get_absolute_url(), document.domain.slug)
