"""GitHub's OpenAPI description and GraphQL schema, fetched from npm once and trimmed."""

import json
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator
from platformdirs import user_cache_path

from tests.support.programs import find_program, missing

OPENAPI = "@octokit/openapi@24.0.0"
GRAPHQL = "@octokit/graphql-schema@16.0.0"
REPOSITORY = "/repos/{owner}/{repo}"
PROSE = {"description", "example", "examples", "title", "summary", "externalDocs", "x-github"}
# Any operation may answer so, though few list it.
GENERAL_STATUSES = {301, 304, 401, 403, 404, 429, 500, 502, 503}
BLANKS = {"integer": 0, "number": 0, "boolean": False, "array": [], "string": ""}
GRAPHQL_FIELDS = {
    "Query": ["repository"],
    "Mutation": ["enqueuePullRequest"],
    "Repository": ["pullRequest"],
    "PullRequest": ["id", "isInMergeQueue", "isMergeQueueEnabled"],
    "EnqueuePullRequestInput": ["pullRequestId", "expectedHeadOid"],
    "EnqueuePullRequestPayload": ["clientMutationId"],
    "GitObjectID": [],
}


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    pattern: re.Pattern
    facts: dict

    def request_problems(self, query, body):
        parameters = [_resolve(parameter) for parameter in self.facts.get("parameters", [])]
        known = {p["name"]: _resolve(p["schema"]) for p in parameters if p["in"] == "query"}
        for name, text in query.items():
            if name not in known:
                yield f"unknown parameter {name}"
            else:
                is_json = known[name].get("type") in ("integer", "boolean")
                yield from _problems(known[name], json.loads(text) if is_json else text)
        if described := self.facts.get("requestBody"):
            if body is not None or described.get("required"):
                yield from _problems(_schema_of(described), body)
        elif body is not None:
            yield "takes no body"

    def complete(self, status, body):
        """`body` with blanks for the required fields that it leaves out, and what is wrong then."""
        described = self.facts["responses"].get(str(status))
        if described is None and status not in GENERAL_STATUSES:
            return body, [f"never answers {status}"]
        schema = _schema_of(described) if described else None
        if schema is None and status >= 300:
            schema = {"$ref": "#/components/schemas/basic-error"}
        if schema is None or body is None:
            return body, [] if body is None and (schema is None or status >= 300) else [
                "wrong body"
            ]
        body = _filled(schema, body)
        return body, list(_problems(schema, body))


@cache
def operations():
    found = [
        Operation(facts["operationId"], method.upper(), _pattern(path), facts)
        for path, methods in _openapi()["paths"].items()
        for method, facts in methods.items()
    ]
    return {operation.id: operation for operation in found}


@cache
def graphql_schema():
    from graphql import build_schema

    return build_schema(_cached(GRAPHQL, "schema.graphql", _trim_graphql, GRAPHQL_FIELDS))


@cache
def _openapi():
    return json.loads(_cached(OPENAPI, "generated/api.github.com.json", _trim_openapi))


def _cached(package, member, trim, version=""):
    folder = user_cache_path("darwin-tests", ensure_exists=True)
    mark = sum(json.dumps(version).encode())
    file = folder / f"{re.sub(r'[@/]', '-', package).strip('-')}-{mark}.trimmed"
    if not file.exists():
        npm = find_program("npm", hint="install Node.js, which fetches GitHub's description")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            pack = [npm, "pack", "--silent", "--ignore-scripts", package]
            if subprocess.run(pack, cwd=scratch, capture_output=True, timeout=300).returncode:
                missing(f"npm could not fetch {package}: check its registry")
            with tarfile.open(next(Path(scratch).glob("*.tgz")), "r|gz") as archive:
                entry = next(entry for entry in archive if entry.name == f"package/{member}")
                whole = archive.extractfile(entry).read().decode()
            (trimmed := Path(scratch, "trimmed")).write_text(trim(whole))
            trimmed.replace(file)
    return file.read_text()


def _trim_openapi(text):
    whole = json.loads(text)
    paths = {
        p: v for p, v in whole["paths"].items() if p.startswith((REPOSITORY, "/meta", "/user"))
    }
    kept = {"paths": _plain(paths), "components": {}}
    unread = [kept["paths"]]
    while unread:
        for kind, name in re.findall(r'"#/components/(\w+)/([^"/]+)"', json.dumps(unread.pop())):
            if name not in (group := kept["components"].setdefault(kind, {})):
                group[name] = _plain(whole["components"][kind][name])
                unread.append(group[name])
    return json.dumps(kept)


def _plain(node, names=False):
    """Without prose, and with OpenAPI's `nullable` said in JSON Schema's way."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {
        key: _plain(value, names=key == "properties" and not names)
        for key, value in node.items()
        if names or key not in PROSE
    }
    if not names and node.pop("nullable", False):
        return {"anyOf": [{"type": "null"}, node]}
    return node


def _trim_graphql(text):
    from graphql import parse, print_ast

    kept = []
    for definition in parse(text, no_location=True).definitions:
        if (wanted := GRAPHQL_FIELDS.get(name := definition.name.value)) is None:
            continue
        fields = [print_ast(f) for f in getattr(definition, "fields", ()) if f.name.value in wanted]
        body = re.sub(r"@possibleTypes\([^)]*\)", "", "\n".join(fields))
        kind = "input" if definition.kind.startswith("input") else "type"
        kept.append(f"{kind} {name} {{\n{body}\n}}" if wanted else f"scalar {name}")
    return "\n".join(kept)


def _pattern(path):
    return re.compile(
        re.sub(r"\{([\w-]+)\}", lambda m: f"(?P<{m[1].replace('-', '_')}>[^/]+)", path)
    )


def _resolve(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = _openapi()["components"][kind][name]
    return node


def _schema_of(described):
    return _resolve(described).get("content", {}).get("application/json", {}).get("schema")


def _problems(schema, value):
    validator = Draft4Validator({"allOf": [schema], "components": _openapi()["components"]})
    for error in validator.iter_errors(value):
        yield f"{error.json_path}: {error.message[:300]}"
    yield from _unknown_fields(schema, value)


def _unknown_fields(schema, value):
    """The description allows further fields, which would let a misspelt one pass."""
    schema = _resolve(schema)
    if schema.get("anyOf", [None])[0] == {"type": "null"}:
        yield from _unknown_fields(schema["anyOf"][1], value)
    elif isinstance(value, list) and "items" in schema:
        for item in value:
            yield from _unknown_fields(schema["items"], item)
    elif isinstance(value, dict) and "properties" in schema:
        for name, item in value.items():
            if name in schema["properties"]:
                yield from _unknown_fields(schema["properties"][name], item)
            elif not schema.get("additionalProperties"):
                yield f"unknown field {name}"


def _filled(schema, value):
    schema = _resolve(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if choices[0] == {"type": "null"}:
            return None if value is None else _filled(choices[1], value)
        tried = ((choice, _filled(choice, value)) for choice in choices)
        return next((made for choice, made in tried if not any(_problems(choice, made))), value)
    for part in schema.get("allOf", []):
        value = _filled(part, value)
    if isinstance(value, list):
        return [_filled(schema.get("items", {}), item) for item in value]
    if isinstance(value, dict) or (value is None and schema.get("type") == "object"):
        given = dict.fromkeys(schema.get("required", [])) | (value or {})
        described = schema.get("properties", {})
        return {name: _filled(described.get(name, {}), item) for name, item in given.items()}
    if value is None:
        return schema["enum"][0] if "enum" in schema else BLANKS.get(schema.get("type"))
    return value
