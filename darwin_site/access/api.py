from ninja import Router, Schema

from darwin_site.access.http import SignedInRequest
from darwin_site.access.models import User

router = Router(tags=["access"])


class Person(Schema):
    username: str
    role: str | None


@router.get("/me", response=Person)
def me(request: SignedInRequest) -> User:
    """The owner of the token."""
    return request.user
