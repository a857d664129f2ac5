from darwin_site.errors import Refusal


class NotFound(Refusal):
    """Worded alike whether the thing does not exist or lies outside the caller's domains."""

    status = 404


class Conflict(Refusal):
    status = 409
