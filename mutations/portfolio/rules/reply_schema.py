"""The schema of a reply, with every known id as an enum, so that small models can pass too."""

import copy
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from typing import Any, NamedTuple

from darwin_site.errors import Refusal
from darwin_site.gateway.rules import Schema, closed_object
from mutations.observations.rules.catalogue import behaviour
from mutations.observations.rules.evidence import Signal
from mutations.portfolio.rules.checks import Facts, observed
from mutations.portfolio.rules.proposals import MAX_ID, Portfolio


def shared_schema(facts: Facts) -> Schema:
    """Without a pack's own names, so that a provider can cache it from one pack to the next."""
    schema = copy.deepcopy(_general())
    definitions = schema["$defs"]
    cluster, mutation = (definitions[name]["properties"] for name in ("Cluster", "Mutation"))

    definitions["ClusterId"] = _one_of([f"C{number}" for number in range(1, 9)])
    cluster["id"] = {"$ref": "#/$defs/ClusterId"}
    mutation["clusterIds"] |= {"items": {"$ref": "#/$defs/ClusterId"}, "minItems": 1}
    mutation["id"] = _one_of([f"M{number}" for number in range(1, 7)])
    if areas := facts.application.mutable_areas:
        mutation["areas"] |= {"items": _one_of(areas), "minItems": 1}
    if not facts.documents:
        mutation.pop("documentIds")

    # A model writes in the schema's order, and should name its clusters before their evidence.
    definitions["Mutation"]["properties"] = dict.fromkeys(["id", "clusterIds"]) | mutation
    return schema


def reply_schema(facts: Facts, *, is_guided: bool = False) -> Schema:
    schema = shared_schema(facts)
    definitions = schema["$defs"]
    cluster, mutation = (definitions[name]["properties"] for name in ("Cluster", "Mutation"))

    definitions["EvidenceId"] = _one_of(list(facts.signals))
    for properties in (cluster, mutation):
        properties["evidenceIds"]["items"] = {"$ref": "#/$defs/EvidenceId"}
    mutation["targets"]["items"] = _one_of(observed(facts.signals.values()))
    null = {"type": "null"}
    mutation["task"] = {"anyOf": [_one_of(list(facts.tasks)), null]} if facts.tasks else null
    if facts.documents:
        mutation["documentIds"]["items"] = _one_of(list(facts.documents))
    if is_guided:
        mutation["problem"] = {"type": "string"}
    return schema


@cache
def _general() -> Schema:
    return Portfolio.model_json_schema()


def _one_of(values: list[str]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(values))}


# The guided form of the reply, in which no reference can be wrong. A grammar cannot check that a
# mutation's signals lie in a cluster written earlier, and small models do not manage it alone. So
# Darwin groups the leading signals by route and asks for one mutation on each. The words, scores,
# areas, supporting signals and pick stay the model's, and its reply passes the usual checks.


FEWEST_MUTATIONS = 3
SIGNALS_PER_CLUSTER = 4
TITLE_LETTERS = 80

# English takes over four letters a token, and ids little more than one.
LETTERS_PER_TOKEN = 3
ID_BYTES_PER_TOKEN = 1.3
# For the keys, the scores and the indentation.
REPLY_TOKENS, CLUSTER_TOKENS, MUTATION_TOKENS = 60, 35, 150


class Size(NamedTuple):
    mutations: int
    sentences: int
    """Of the assessment, and of each change."""
    points: int
    """Acceptance criteria of each mutation, and rejected ideas."""
    letters: int
    """Of one sentence."""


SIZES = [
    Size(mutations=5, sentences=3, points=4, letters=198),
    Size(mutations=4, sentences=3, points=2, letters=198),
    Size(mutations=3, sentences=2, points=2, letters=198),
    Size(mutations=3, sentences=2, points=1, letters=198),
    Size(mutations=3, sentences=1, points=1, letters=150),
    Size(mutations=3, sentences=1, points=1, letters=80),
]


@dataclass(frozen=True)
class Guidance:
    facts: Facts
    size: Size
    leads: list[Signal]
    """The signal that each mutation answers."""
    clusters: dict[str, list[Signal]]
    """By route."""

    def assignment(self, labels: Mapping[str, str]) -> dict[str, Any]:
        """What the model is told of the schema, which it never sees."""
        return {
            "wordsPerSentence": self.size.letters // 9,
            "mutations": [
                {
                    "id": f"M{number}",
                    "cluster": self._cluster_id(lead.route),
                    "signal": lead.id,
                    "problem": behaviour(lead, labels.get(lead.id)),
                }
                for number, lead in enumerate(self.leads, 1)
            ],
        }

    @property
    def longest_reply(self) -> int:
        """In tokens, for English with every sentence at its limit."""
        size, clusters, mutations = self.size, len(self.clusters), len(self.leads)
        each_mutation = size.sentences + size.points + 3
        sentences = size.sentences + 2 * size.points + clusters + mutations * each_mutation
        letters = sentences * size.letters + (clusters + mutations) * TITLE_LETTERS
        letters += sum(len(behaviour(lead)) for lead in self.leads)
        names = [
            *map(_ids, self.clusters.values()),
            *(_ids(self.clusters[lead.route]) for lead in self.leads),
            *([lead.task, lead.target, lead.route] for lead in self.leads),
            [max(self.facts.application.mutable_areas, key=len, default="")] * mutations,
            *([self.facts.documents[0]] * mutations if self.facts.documents else []),
        ]
        frame = REPLY_TOKENS + clusters * CLUSTER_TOKENS + mutations * MUTATION_TOKENS
        ids = len(json.dumps(names, ensure_ascii=False).encode())
        return frame + round(letters / LETTERS_PER_TOKEN + ids / ID_BYTES_PER_TOKEN)

    @property
    def schema(self) -> Schema:
        """One branch for each pick, so that the alternatives are always the other mutations."""
        names = [f"M{number}" for number in range(1, len(self.leads) + 1)]
        idea = closed_object(idea=_ref("Sentence"), reason=_ref("Sentence"))
        return {
            "anyOf": [
                closed_object(
                    assessment=_ref("Passage"),
                    clusters=_ref("Clusters"),
                    selected=_ref(pick),
                    alternatives=_exactly(_ref(name) for name in names if name != pick),
                    rejectedIdeas=_ref("Ideas"),
                )
                for pick in names
            ],
            "$defs": {
                "Title": {
                    "type": "string",
                    "pattern": f"^[A-Z]{_LETTER}{{9,{TITLE_LETTERS - 1}}}$",
                },
                "Sentence": _sentences(1, self.size.letters),
                "Passage": _sentences(self.size.sentences, self.size.letters),
                "Score": {"type": "integer", "minimum": 0, "maximum": 100},
                "Ideas": _list(idea, 0, self.size.points),
                "Clusters": _exactly(map(self._cluster, self.clusters)),
                **dict(zip(names, map(self._mutation, names, self.leads), strict=True)),
            },
        }

    def _cluster_id(self, route: str) -> str:
        return f"C{list(self.clusters).index(route) + 1}"

    def _cluster(self, route: str) -> Schema:
        return closed_object(
            id={"const": self._cluster_id(route)},
            evidenceIds={"const": _ids(self.clusters[route])},
            title=_ref("Title"),
            cause=_ref("Sentence"),
        )

    def _mutation(self, name: str, lead: Signal) -> Schema:
        """A model writes in this order, so it recites its own problem just before it answers."""
        others = [signal for signal in self.clusters[lead.route] if signal != lead]
        support = [[], *([other] for other in others), *([others] if len(others) > 1 else [])]
        mutable, protected = self.facts.application.mutable_areas, _protected(self.facts)
        areas = _nameable(area for area in mutable if area.casefold() not in protected)
        tasks = _nameable(task for task in self.facts.tasks if task == lead.task)
        scores = ["userImpact", "feasibility", "validationClarity", "evidenceStrength"]
        citable = [[], *([document] for document in self.facts.documents)]
        return closed_object(
            evidenceIds={"enum": [_ids([lead, *more]) for more in support]},
            id={"const": name},
            clusterIds={"const": [self._cluster_id(lead.route)]},
            task={"const": next(iter(tasks), None)},
            targets={"const": _nameable(observed([lead]))},
            problem={"const": behaviour(lead)},
            hypothesis=_ref("Sentence"),
            change=_ref("Passage"),
            title=_ref("Title"),
            areas={"enum": [[area] for area in areas] or [[]]},
            **({"documentIds": {"enum": citable}} if self.facts.documents else {}),
            tradeoffs=_ref("Sentence"),
            acceptanceCriteria=_list(_ref("Sentence"), 1, self.size.points),
            validationPlan=_list(_ref("Sentence"), 1, 1),
            scores=closed_object(**dict.fromkeys(scores, _ref("Score"))),
        )


def guide(facts: Facts, *, reply_tokens: int) -> Guidance:
    """The fullest form whose longest reply fits."""
    for size in SIZES:
        leads = _leads(facts, size.mutations)
        guidance = Guidance(facts, size, leads, _clusters(leads, facts))
        if guidance.longest_reply <= reply_tokens:
            return guidance
    raise Refusal(
        "context_too_small",
        f"The shortest portfolio may take {guidance.longest_reply:,} tokens, and the model may "
        f"write {reply_tokens:,}. An admin can raise its profile's longest reply.",
    )


def without_recitals(reply: Any) -> Any:
    """The reply less each mutation's `problem`, which is Darwin's sentence and not the model's."""
    if isinstance(reply, list):
        return list(map(without_recitals, reply))
    if isinstance(reply, dict):
        return {key: without_recitals(value) for key, value in reply.items() if key != "problem"}
    return reply


def _leads(facts: Facts, most: int) -> list[Signal]:
    """The first signal at each place. With too few places, each gets several mutations."""
    first: dict[tuple[str, str | None], Signal] = {}
    signals = list(facts.signals.values())
    # The model cannot decline an assignment, so it gets none on a page that it may not change.
    unprotected = [
        s for s in signals if _protected(facts).isdisjoint(s.route.casefold().split("/"))
    ]
    for signal in unprotected or signals:
        first.setdefault((signal.route, signal.target), signal)
    count = max(FEWEST_MUTATIONS, min(most, len(first)))
    return list(islice(cycle(first.values()), count))


def _clusters(leads: list[Signal], facts: Facts) -> dict[str, list[Signal]]:
    clusters: dict[str, list[Signal]] = {}
    for lead in {lead.id: lead for lead in leads}.values():
        clusters.setdefault(lead.route, []).append(lead)
    for signal in facts.signals.values():
        members = clusters.get(signal.route)
        if members and len(members) < SIGNALS_PER_CLUSTER and signal not in members:
            members.append(signal)
    return clusters


def _ids(signals: Iterable[Signal]) -> list[str]:
    return [signal.id for signal in signals]


def _protected(facts: Facts) -> set[str]:
    return {area.casefold() for area in facts.application.protected_areas}


def _nameable(names: Iterable[str]) -> list[str]:
    """Those that a reply can hold unchanged."""
    tidy = (name for name in names if name == " ".join(name.split()) and len(name) <= MAX_ID)
    return list(dict.fromkeys(tidy))


# A grammar matches the JSON as written, so a pattern must keep out quotes and escapes itself.
_LETTER = r'[^"\\\x00-\x1f]'
_NO_STOP = r'[^."\\\x00-\x1f]'
# Given any other full stop inside a sentence, a small model uses it to run on.
_FILE_OR_FRACTION = f"[.](js|ts|py|rb|css|html|vue|[0-9]){_NO_STOP}{{0,90}}"


def _sentences(most: int, letters: int) -> Schema:
    """Counting sentences makes a model stop at the end of one, which `maxLength` does not."""
    one = f"[A-Z]{_NO_STOP}{{9,{letters - 2}}}({_FILE_OR_FRACTION}){{0,2}}[.]"
    more = f"( {one}){{0,{most - 1}}}" if most > 1 else ""
    return {"type": "string", "pattern": f"^{one}{more}$"}


def _list(item: Schema, fewest: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}


def _exactly(items: Iterable[Schema]) -> Schema:
    listed = list(items)
    return {"type": "array", "prefixItems": listed, "minItems": len(listed), "items": False}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}
