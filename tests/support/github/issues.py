"""Issues, which GitHub lists together with pull requests."""

from tests.support.github.server import Answer, error, route


@route("issues/list-for-repo", needs="issues=read")
def list_issues(github, request):
    pulls = [
        {"number": pull.number, "body": pull.body, "html_url": f"{github.url}/pull/{pull.number}"}
        | {"state": pull.state}
        for pull in github.pull_requests.values()
    ]
    wanted = request.query.get("state", "open")
    listed = [one for one in pulls + github.filed if wanted in ("all", one["state"])]
    return request.page(sorted(listed, key=lambda one: -one["number"]))


@route("issues/create", needs="issues=write")
def create_issue(github, request):
    if not github.has_issues:
        return error(410, "Issues has been disabled in this repository.")
    number = len(github.pull_requests) + len(github.filed) + 1
    issue = {"number": number, "state": "open", "html_url": f"{github.url}/issues/{number}"}
    github.filed.append(issue | {name: request.body.get(name) for name in ("title", "body")})
    return Answer(201, github.filed[-1])
