from darwin_site.errors import Refusal


class Conflict(Refusal):
    status = 409
