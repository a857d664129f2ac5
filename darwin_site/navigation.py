"""The menu: the sidebar's entries, the tabs inside them, and the pages that search finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from django.urls import reverse

from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from mutations.targets.models import Target

MAX_TARGETS_LISTED = 12
LAST_TARGET = "last_target"


@dataclass(frozen=True)
class Page:
    """It is current at every address that starts with its own or with one of `also`.

    Where several match, the longest match wins.
    """

    label: str
    url_name: str
    role: Role = Role.VIEWER
    also: Sequence[str] = ()


@dataclass(frozen=True)
class Workspace:
    """An entry of the sidebar. It opens the first of its `tabs` that a person may see."""

    label: str
    icon: str
    tabs: Sequence[Page]
    beneath: Sequence[Page] = ()
    """Pages that its own pages link to. They have no tab here, but search finds them."""
    needs_all_targets: bool = False


HOME = Workspace("Home", "home", [Page("Home", "home")])

# These stand under a target's name, in the order of the loop. Each address takes its slug.
TARGET = [
    Workspace(
        "Observations",
        "eye",
        [Page("Observations", "observations:overview")],
        beneath=[
            Page("Alerts", "alerts:list"),
            Page("Frictions", "frictions:list"),
            Page("Tasks", "observations:tasks"),
            Page("Journeys", "observations:journeys"),
            Page("Vitals", "observations:vitals"),
            Page("Evidence packs", "observations:packs"),
            Page("Snippet", "observations:snippet"),
            Page("Import", "sources:upload", Role.OPERATOR),
            Page("Routes", "observations:routes"),
            Page("Controls", "labels:list"),
            Page("Data, retention and deletion", "retention:settings", Role.ADMIN),
        ],
    ),
    Workspace(
        "Mutations",
        "spark",
        [Page("Mutations", "portfolio:overview")],
        beneath=[Page("Memory", "memory:overview")],
    ),
    Workspace(
        "Reviews", "branch", [Page("Reviews", "delivery:list"), Page("Guards", "guards:overview")]
    ),
    Workspace(
        "Genome",
        "helix",
        [Page("Genome", "genome:timeline"), Page("Experiments", "experiments:list")],
        beneath=[Page("Compare versions", "genome:compare")],
    ),
    Workspace(
        "Setup",
        "sliders",
        [Page("Setup", "targets:detail")],
        beneath=[Page("Notices and webhooks", "notices:settings")],
    ),
]

SYSTEMS = [
    Workspace("Intake", "chat", [Page("Intake", "intake:list")], needs_all_targets=True),
    Workspace(
        "Harness",
        "check",
        [
            Page("Contracts", "harness:contracts"),
            Page("Approvals", "harness:approvals"),
            Page("Runs", "harness:runs"),
            Page("Skills", "harness:skills"),
        ],
    ),
    Workspace(
        "Learning",
        "cap",
        [
            Page(
                "Workloads", "learning:tasks", also=["/learning/new-task/", "/learning/requests/"]
            ),
            Page(
                "Stories",
                "learning:journeys",
                also=["/learning/new-journey/", "/learning/stories/"],
            ),
            Page("Disagreements", "learning:disagreements"),
        ],
        needs_all_targets=True,
    ),
    Workspace(
        "Vault",
        "folder",
        [
            Page("Ask", "answers:ask", Role.GUEST),
            Page("Documents", "vault:documents"),
            Page("Domains", "vault:domains", Role.ADMIN),
            Page("Search settings", "retrieval:settings", Role.ADMIN),
            Page("Evaluations", "evaluation:list", Role.ADMIN),
        ],
    ),
]

# The sidebar's foot has one of these two. An admin finds Jobs among Admin's tabs.
JOBS = Workspace("Jobs", "clock", [Page("Jobs", "jobs:list")])
ADMIN = Workspace(
    "Admin",
    "shield",
    [
        Page("People", "people:list", Role.ADMIN),
        Page("Roles", "people:roles", Role.ADMIN),
        Page("Vault grants", "vault:grants", Role.ADMIN),
        Page("Tokens", "people:tokens", Role.ADMIN),
        Page("Models", "admin:gateway_modelprofile_changelist", Role.ADMIN),
        Page("Jobs", "jobs:list", Role.ADMIN),
        Page("Retention", "retention:overview", Role.ADMIN),
        Page("Audit log", "audit:list", Role.ADMIN),
        Page("Health", "monitoring:health", Role.ADMIN),
        Page("Records", "admin:index", Role.ADMIN),
    ],
)

# In no workspace.
ELSEWHERE = [
    Page("All targets", "targets:list"),
    Page("Add a target", "targets:add", Role.ADMIN),
    Page("Your account and tokens", "access:account", Role.GUEST),
]


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    match: int = 0
    """How much of the present address is this link's."""
    current: bool = False
    icon: str = ""


class Menu:
    """The menu as one person sees it, on one page."""

    def __init__(self, request: SignedInRequest) -> None:
        self.request, self.user = request, request.user

    @cached_property
    def targets(self) -> list[Target]:
        """The first few that this person sees, to switch to."""
        return list(Target.objects.visible_to(self.user)[:MAX_TARGETS_LISTED])

    @cached_property
    def target(self) -> Target | None:
        """The one that the address names, or else the one last visited, or else the first."""
        if not self.user.has_role(Role.VIEWER):
            return None
        match, session = self.request.resolver_match, self.request.session
        last = session.get(LAST_TARGET)
        if named := self._find_target(match.kwargs.get("slug") if match else None):
            is_visit = "HX-Request" not in self.request.headers  # not another tab's polling
            if is_visit and named.slug != last and len(self.targets) > 1:
                session[LAST_TARGET] = named.slug
            return named
        return self._find_target(last) or next(iter(self.targets), None)

    def top(self) -> list[Link]:
        return self._entries([HOME])

    def of_target(self) -> list[Link]:
        return self._entries(TARGET)

    def systems(self) -> list[Link]:
        return self._entries(SYSTEMS)

    def foot(self) -> list[Link]:
        return self._entries([ADMIN, JOBS])

    def switches(self) -> list[Link]:
        """To each target, in the workspace that is open now."""
        page = (self.current if self.current in TARGET else TARGET[0]).tabs[0]
        return [
            Link(one.name, reverse(page.url_name, args=[one.slug]), current=one == self.target)
            for one in self.targets
        ]

    @cached_property
    def current(self) -> Workspace | None:
        matches = [(max(link.match for link in links), one) for one, links in self._workspaces]
        longest, workspace = max(matches, key=lambda pair: pair[0], default=(0, None))
        return workspace if longest else None

    def tabs(self) -> list[Link]:
        """Those of the current workspace, if it has several."""
        links = self._links(self.current, self.current.tabs) if self.current else []
        longest = max((link.match for link in links), default=0)
        tabs = [replace(link, current=0 < link.match == longest) for link in links]
        return tabs if len(tabs) > 1 else []

    def pages(self) -> Iterator[tuple[str, Link]]:
        """Every page that this person may open, with the name of the place that holds it."""
        for workspace, links in self._workspaces:
            owner = [self.target.name] if self.target and workspace in TARGET else []
            for link in links:
                within = [] if link.label == workspace.label else [workspace.label]
                yield " · ".join([*owner, *within]), link
        for link in self._links(None, ELSEWHERE):
            yield "", link

    @cached_property
    def _workspaces(self) -> list[tuple[Workspace, list[Link]]]:
        foot = ADMIN if self.user.has_role(Role.ADMIN) else JOBS
        offered = [HOME, *(TARGET if self.target else []), *SYSTEMS, foot]
        return [
            (one, links)
            for one in offered
            if (self.user.sees_all_targets or not one.needs_all_targets)
            and (links := self._links(one, [*one.tabs, *one.beneath]))
        ]

    def _entries(self, workspaces: Sequence[Workspace]) -> list[Link]:
        return [
            Link(one.label, links[0].url, current=one is self.current, icon=one.icon)
            for one, links in self._workspaces
            if one in workspaces
        ]

    def _links(self, workspace: Workspace | None, pages: Sequence[Page]) -> list[Link]:
        slug = {"slug": self.target.slug} if self.target and workspace in TARGET else {}
        links = []
        for page in pages:
            if self.user.has_role(page.role):
                url = reverse(page.url_name, kwargs=slug)
                areas = [url, *(area.format(**slug) for area in page.also)]
                links.append(Link(page.label, url, _longest_match(self.request.path, areas)))
        return links

    def _find_target(self, slug: str | None) -> Target | None:
        listed = next((target for target in self.targets if target.slug == slug), None)
        if listed or not slug or len(self.targets) < MAX_TARGETS_LISTED:
            return listed
        return Target.objects.visible_to(self.user).filter(slug=slug).first()


def _longest_match(path: str, areas: list[str]) -> int:
    """Every address starts with the home page's, which so matches only itself."""
    within = (area for area in areas if path == area or (area != "/" and path.startswith(area)))
    return max(map(len, within), default=0)
