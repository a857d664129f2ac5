"""The schema of a reply, with every known id as an enum, so that small models can pass too."""

import copy
from functools import cache

from darwin_site.gateway.schemas import Schema
from mutations.portfolio.checks import Facts, observed
from mutations.portfolio.proposals import Portfolio


def reply_schema(facts: Facts, *, is_guided: bool = False) -> Schema:
    schema = copy.deepcopy(_general())
    definitions = schema["$defs"]
    cluster, mutation = (definitions[name]["properties"] for name in ("Cluster", "Mutation"))

    definitions["EvidenceId"] = _one_of(list(facts.signals))
    definitions["ClusterId"] = _one_of([f"C{number}" for number in range(1, 9)])
    for properties in (cluster, mutation):
        properties["evidenceIds"]["items"] = {"$ref": "#/$defs/EvidenceId"}
    cluster["id"] = {"$ref": "#/$defs/ClusterId"}
    mutation["clusterIds"] |= {"items": {"$ref": "#/$defs/ClusterId"}, "minItems": 1}
    mutation["id"] = _one_of([f"M{number}" for number in range(1, 7)])
    mutation["targets"]["items"] = _one_of(observed(facts.signals.values()))
    null = {"type": "null"}
    mutation["task"] = {"anyOf": [_one_of(list(facts.tasks)), null]} if facts.tasks else null
    if areas := facts.application.mutable_areas:
        mutation["areas"] |= {"items": _one_of(areas), "minItems": 1}
    if facts.documents:
        mutation["documentIds"]["items"] = _one_of(list(facts.documents))
    else:
        mutation.pop("documentIds")
    if is_guided:
        mutation["problem"] = {"type": "string"}

    # A model writes in the schema's order, and should name its clusters before their evidence.
    definitions["Mutation"]["properties"] = dict.fromkeys(["id", "clusterIds"]) | mutation
    return schema


@cache
def _general() -> Schema:
    return Portfolio.model_json_schema()


def _one_of(values: list[str]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(values))}
