"""Visits to a cart whose Pay button may do nothing."""

from django.utils import timezone

from mutations.frictions import queries
from tests.observations.sessions import HOME, START, Visit
from tests.support.site import signed_in

LIST = f"{HOME}frictions/"


def visits(name, people, *, dead=(), rage=(), start=START, route="/cart", **envelope):
    """Those whose number is in `dead` or `rage` meet that, and give up."""
    events = []
    for number in range(people):
        visit = Visit(f"{name}-{number}", route=route, start=start, **envelope).start()
        for signal, who in (("dead_click", dead), ("rage_click", rage)):
            if number in who:
                visit.signal(signal, "pay")
        events += (visit.fail() if number in (*dead, *rage) else visit.succeed()).events
    return events


def pay(target, **query):
    """The friction at the Pay button, in whatever state."""
    evidence = queries.evidence_of(target, {"dates": "all", **query}, timezone.now())
    [found] = [one for one in queries.listed(target, evidence) if one.lead.target == "pay"]
    return found


def press(user, found, button, **fields):
    """Gives the page that follows."""
    page = found.get_absolute_url()
    address = page.replace("?", f"{button}/?")
    return signed_in(user).post(address, fields, headers={"Referer": page}, follow=True).text
