"""The JSON API. A token acts with its owner's role, through the same services as the pages."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, URLResolver
from ninja import NinjaAPI
from ninja.security import HttpBearer

from darwin_site import registry
from darwin_site.access.models import User
from darwin_site.access.refusals import record_refusal
from darwin_site.access.tokens import authenticate_token
from darwin_site.errors import Refusal


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := authenticate_token(token):
            request.user = user
        return user


# The interactive docs page would load scripts from a CDN.
api = NinjaAPI(title="Darwin", version="1", auth=TokenAuth(), docs_url=None, urls_namespace="api")


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    record_refusal(request, refusal)
    return api.create_response(request, refusal.as_json(), status=refusal.status)


def api_urls() -> tuple[list[URLResolver | URLPattern], str, str]:
    for router in registry.api_routers:
        api.add_router("", router)
    patterns, app_name, namespace = api.urls
    for pattern in patterns:
        if isinstance(pattern, URLPattern):
            login_not_required(pattern.callback)  # tokens stand in for the session
    return patterns, app_name, namespace
