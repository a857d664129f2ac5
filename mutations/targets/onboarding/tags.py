"""The lines with which each framework tells Darwin what is deployed."""

WHERE_FROM = """\
COMMIT_SHA stands for your host's variable with the deployed commit: VERCEL_GIT_COMMIT_SHA,
COMMIT_REF (Netlify), CF_PAGES_COMMIT_SHA, RENDER_GIT_COMMIT, HEROKU_BUILD_COMMIT or GITHUB_SHA."""


def _tags(commit: str, version: str) -> str:
    return (
        f'    <meta name="darwin-commit-sha" content={commit} />\n'
        f'    <meta name="darwin-app-version" content={version} />'
    )


def _in_the_page(page: str, prefix: str) -> str:
    return f"""\
In the <head> of {page}:
{_tags(f'"%{prefix}_COMMIT_SHA%"', f'"%{prefix}_APP_VERSION%"')}
Before the build command:
    export {prefix}_COMMIT_SHA=$COMMIT_SHA {prefix}_APP_VERSION=$(printf %.12s "$COMMIT_SHA")"""


def _at_an_address(code: str) -> str:
    return f"{code}\nThen set the target's version address to /darwin.json on production."


PYTHON_VALUES = """\
        sha = os.environ.get("COMMIT_SHA", "")
        return {"darwin-commit-sha": sha, "darwin-app-version": sha[:12]}"""

LINES = {
    "Next.js": """\
In the root layout (app/layout.tsx):
    const sha = process.env.COMMIT_SHA ?? "";
    export const metadata = {
      other: { "darwin-commit-sha": sha, "darwin-app-version": sha.slice(0, 12) },
    };
With the pages router, put the same two as <meta> tags in pages/_document.""",
    "Nuxt": """\
In nuxt.config.ts:
    const sha = process.env.COMMIT_SHA ?? "";
    app: { head: { meta: [
      { name: "darwin-commit-sha", content: sha },
      { name: "darwin-app-version", content: sha.slice(0, 12) },
    ] } },""",
    "SvelteKit": f"""\
In the <head> of src/app.html:
{_tags('"%sveltekit.env.PUBLIC_COMMIT_SHA%"', '"%sveltekit.env.PUBLIC_APP_VERSION%"')}
Wherever the application is built and run:
    export PUBLIC_COMMIT_SHA=$COMMIT_SHA PUBLIC_APP_VERSION=$(printf %.12s "$COMMIT_SHA")""",
    "Astro": f"""\
In the <head> of your layout:
{_tags("{import.meta.env.COMMIT_SHA}", "{import.meta.env.COMMIT_SHA?.slice(0, 12)}")}""",
    "React Router": f"""\
In the <head> of app/root.tsx:
{_tags("{import.meta.env.VITE_COMMIT_SHA}", "{import.meta.env.VITE_COMMIT_SHA?.slice(0, 12)}")}
Before the build command:
    export VITE_COMMIT_SHA=$COMMIT_SHA""",
    "Vite": _in_the_page("index.html", "VITE"),
    "Create React App": _in_the_page("public/index.html", "REACT_APP"),
    "Express": f"""\
Where the application is made:
    app.locals.commitSha = process.env.COMMIT_SHA ?? "";
In the <head> of your layout, in the syntax of its template engine:
{_tags('"<%= commitSha %>"', '"<%= commitSha.slice(0, 12) %>"')}""",
    "Django": f"""\
A context processor, listed in TEMPLATES under OPTIONS and context_processors:
    def commit(request):
        return {{"commit_sha": os.environ.get("COMMIT_SHA", "")}}
In the <head> of your base template:
{_tags('"{{ commit_sha }}"', '''"{{ commit_sha|slice:':12' }}"''')}""",
    "Flask": f"""\
Where the application is made:
    app.jinja_env.globals["commit_sha"] = os.environ.get("COMMIT_SHA", "")
In the <head> of your base template:
{_tags('"{{ commit_sha }}"', '"{{ commit_sha[:12] }}"')}""",
    "FastAPI": _at_an_address(f"""\
Beside your routes:
    @app.get("/darwin.json")
    def deployed():
{PYTHON_VALUES}"""),
    "Rails": """\
In the <head> of app/views/layouts/application.html.erb:
    <%= tag.meta name: "darwin-commit-sha", content: ENV["COMMIT_SHA"] %>
    <%= tag.meta name: "darwin-app-version", content: ENV["COMMIT_SHA"]&.first(12) %>""",
    "Laravel": f"""\
In config/app.php:
    'commit' => env('COMMIT_SHA', ''),
In the <head> of your layout:
{_tags('''"{{ config('app.commit') }}"''', '''"{{ substr(config('app.commit'), 0, 12) }}"''')}""",
    "Hugo": f"""\
In the <head> of layouts/_default/baseof.html:
{_tags('''"{{ getenv `HUGO_COMMIT` }}"''', '''"{{ substr (getenv `HUGO_COMMIT`) 0 12 }}"''')}
Before the build command:
    export HUGO_COMMIT=$COMMIT_SHA""",
}
ANY_PAGE = f"""\
In the <head> of each page:
{_tags('"__COMMIT_SHA__"', '"__APP_VERSION__"')}
As the last step of a deployment, in the folder that is served:
    find . -name '*.html' -exec perl -pi -e \\
      "s/__COMMIT_SHA__/$COMMIT_SHA/; s/__APP_VERSION__/$(printf %.12s "$COMMIT_SHA")/" {{}} +"""


def tag_lines(framework: str) -> str:
    return f"{LINES.get(framework, ANY_PAGE)}\n{WHERE_FROM}"
