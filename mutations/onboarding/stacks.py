"""What Darwin knows of each framework: how it is set up, checked and served, and its meta tags."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from mutations.onboarding import databases
from mutations.onboarding.databases import Database
from mutations.onboarding.project import Project, table
from mutations.onboarding.versions import version_of


@dataclass
class Stack:
    framework: str = ""
    setup: list[str] = field(default_factory=list)
    validation: list[str] = field(default_factory=list)
    server: str = ""
    database: Database = field(default_factory=Database)
    build: str = ""
    """The check that builds its scripts and styles."""
    serves_build: bool = False
    language: str = ""
    languages: dict[str, str] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)
    """Keys of `workflows.TOOLS`."""

    @property
    def preview(self) -> str:
        return self.server and " && ".join([*self.database.steps, self.server])


# By lock file: the program, its arguments to install exactly that, and what Actions needs for it.
NODE_MANAGERS = {
    "pnpm-lock.yaml": ("pnpm", "install --frozen-lockfile", ["corepack"]),
    "yarn.lock": ("yarn", "install --frozen-lockfile", ["corepack"]),
    "bun.lock": ("bun", "install --frozen-lockfile", ["bun"]),
    "bun.lockb": ("bun", "install --frozen-lockfile", ["bun"]),
    "package-lock.json": ("npm", "ci", []),
    "npm-shrinkwrap.json": ("npm", "ci", []),
}
ON_HOST_AND_PORT = '--host "$HOST" --port "$PORT"'
# By dependency, the most particular first: the framework, and its development server.
NODE_FRAMEWORKS = {
    "next": ("Next.js", 'next dev --hostname "$HOST" --port "$PORT"'),
    "nuxt": ("Nuxt", f"nuxt dev {ON_HOST_AND_PORT}"),
    "@sveltejs/kit": ("SvelteKit", f"vite dev {ON_HOST_AND_PORT}"),
    "astro": ("Astro", f"astro dev {ON_HOST_AND_PORT}"),
    "@react-router/dev": ("React Router", f"react-router dev {ON_HOST_AND_PORT}"),
    "@remix-run/dev": ("React Router", f"remix vite:dev {ON_HOST_AND_PORT}"),
    "@angular/core": ("Angular", f"ng serve {ON_HOST_AND_PORT}"),
    "react-scripts": ("Create React App", "react-scripts start"),
    "vite": ("Vite", f"vite {ON_HOST_AND_PORT}"),
    "express": ("Express", ""),
}
NODE_CHECKS = (
    ("lint",),
    ("typecheck", "type-check", "check-types", "check"),
    ("test", "test:unit"),
)
NEVER_ENDS = re.compile(r"no test specified|--watch(?!\w*[= ]false)|cypress|playwright|^ng test$")
RUNSERVER = 'runserver --noreload "$HOST:$PORT"'
STATIC_SERVER = 'python3 -m http.server "$PORT" --bind "$HOST"'


def stack_of(project: Project) -> Stack:
    """A server's framework comes before that of the scripts which it serves."""
    found = [stack for detect in (_ruby, _python, _php, _node) if (stack := detect(project))]
    if not any(stack.framework for stack in found):
        found.append(_site(project))
    main = next((stack for stack in found if stack.framework), Stack())
    # Where another program serves what is built, its tests and its preview both need that.
    builds = [
        each.build for each in found if each.build and (each is not main or each.serves_build)
    ]
    versions = {
        each.language: version_of(project, each.language) for each in found if each.language
    }
    whole = Stack(
        framework=main.framework,
        setup=[*dict.fromkeys(command for stack in found for command in stack.setup), *builds],
        validation=[line for stack in found for line in stack.validation if line not in builds],
        server=main.server,
        database=main.database if main.server else Database(),
        languages={language: version for language, version in versions.items() if version},
        tools=[tool for stack in found for tool in stack.tools],
    )
    whole.validation = whole.validation or _make_targets(project)
    return whole


def _node(project: Project) -> Stack | None:
    if not project.has("package.json"):
        return None
    package = project.document("package.json")
    locks = {name: way for name in NODE_MANAGERS if (way := project.above(name)) is not None}
    if locks:
        lock = min(locks, key=lambda name: len(locks[name]))
        (manager, install, tools), way = NODE_MANAGERS[lock], locks[lock]
        if manager == "yarn" and project.has(f"{way}.yarnrc.yml"):
            install = "install --immutable"
    else:
        manager, install, tools, way = "npm", "install --no-package-lock", [], ""
    stack = Stack(setup=[f"cd {way} && " * bool(way) + f"{manager} {install}"], tools=tools)
    stack.language = "" if manager == "bun" else "node"

    scripts = table(package, "scripts")
    usable = {name for name, line in scripts.items() if not NEVER_ENDS.search(str(line))}
    for names in (*NODE_CHECKS, ("build",)):
        stack.validation += [f"{manager} run {name}" for name in names if name in usable][:1]

    stack.build = f"{manager} run build" if "build" in usable else ""

    needs = {*table(package, "dependencies"), *table(package, "devDependencies")}
    run = {"npm": "npx --no --", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun x"}[manager]
    if known := next((NODE_FRAMEWORKS[name] for name in NODE_FRAMEWORKS if name in needs), None):
        stack.framework, server = known
        stack.database = databases.for_node(project, manager, run, needs)
        stack.setup += databases.copy_of_example(project, stack.database)
        if server and not project.has("remix.config.js"):  # Remix from before Vite
            stack.server = f"{run} {server}"
        elif "start" in scripts:
            stack.server, stack.serves_build = f"{manager} run start", True
    if "prisma" in needs:
        stack.setup.append(f"{run} prisma generate")
    return stack


def _python(project: Project) -> Stack | None:
    lists = project.matching("requirements*.txt", "requirements/*.txt")
    manage = next((path for path in project.named("/manage.py") if path.count("/") < 2), None)
    if not (lists or manage or project.has("pyproject.toml", "Pipfile")):
        return None
    declared = _dependencies(project, lists).lower()
    needs = set(re.findall(r"[a-z]\w*", f"{declared} {declared.replace('-', '_')}"))
    stack, run = _python_environment(project, lists)
    stack.language = "" if "uv" in stack.tools else "python"  # uv reads the version for itself
    if "ruff" in needs:
        stack.validation.append(f"{run}ruff check")
    if manage and ("django" in needs or "django" in project.text(manage)):
        _add_django(stack, project, f"{run}python {shlex.quote(manage)}", needs)
    elif framework := next((name for name in ("Flask", "FastAPI") if name.lower() in needs), ""):
        stack.framework = framework
        flask = _flask(project, run) if framework == "Flask" else ""
        if flask:
            stack.server = f"{flask} run {ON_HOST_AND_PORT}"
        elif app := _python_application(project, "FastAPI|create_app|get_application"):
            stack.server = f"{run}uvicorn {app} {ON_HOST_AND_PORT}"
        stack.database = databases.for_sqlalchemy(project, run, needs, flask)
    if needs & {"dotenv", "environ", "environs", "decouple", "pydantic_settings"}:
        stack.setup[:0] = databases.copy_of_example(project, stack.database)
    if "pytest" in needs:
        stack.validation.append(f"{run}python -m pytest")
    elif stack.framework != "Django" and project.has("tests.py"):
        stack.validation.append(f"{run}python -m unittest tests")
    return stack


def _add_django(stack: Stack, project: Project, django: str, needs: set[str]) -> None:
    stack.framework = "Django"
    stack.validation.append(f"{django} check")
    stack.server = f"{django} {RUNSERVER}"
    stack.database = databases.for_django(project, django, needs)
    settings = map(project.text, project.matching("**/*settings.py", "**/settings/*.py"))
    if any("ManifestStaticFilesStorage" in text for text in settings):
        stack.setup.append(f"{django} collectstatic --noinput")
    if "pytest" not in needs:
        stack.validation.append(f"{django} test --noinput")


def _flask(project: Project, run: str) -> str:
    """Its command, told where the application is."""
    packages = (path.partition("/")[0] for path in project.matching("*/__init__.py"))
    factories = (
        name for name in packages if "def create_app" in project.text(f"{name}/__init__.py")
    )
    if app := _python_application(project, "Flask|create_app") or next(factories, ""):
        return f"{run}flask --app {shlex.quote(app)}"
    return f"{run}flask" if project.has("app.py", "wsgi.py", "app/__init__.py") else ""


def _dependencies(project: Project, lists: list[str]) -> str:
    """The lists of dependencies, without the settings of tools that may be installed elsewhere."""
    pyproject = project.document("pyproject.toml")
    tables = [("project",), ("dependency-groups",), ("tool", "poetry"), ("tool", "uv")]
    declared = [str(table(pyproject, *keys)) for keys in tables]
    return " ".join([*declared, *map(project.text, ["Pipfile", *lists])])


def _python_environment(project: Project, lists: list[str]) -> tuple[Stack, str]:
    """Also the words that run a program in that environment."""
    pyproject = project.document("pyproject.toml")
    extras = _with_checks(table(pyproject, "project", "optional-dependencies"))
    if project.above("uv.lock") is not None:
        groups = [
            one for one in _with_checks(table(pyproject, "dependency-groups")) if one != "dev"
        ]
        flags = _flags("--extra", extras) + _flags("--group", groups)
        return Stack(setup=[f"uv sync --locked{flags}"], tools=["uv"]), "uv run "
    if project.has("poetry.lock"):
        install = f"poetry install{_flags('--extras', extras)}"
        return Stack(setup=[install], tools=["poetry"]), "poetry run "
    if project.has("Pipfile.lock"):
        return Stack(setup=["pipenv sync --dev"], tools=["pipenv"]), "pipenv run "
    wanted = [path for path in lists if not re.search("prod|doc|deploy", path)]
    arguments = " ".join(f"-r {shlex.quote(path)}" for path in wanted)
    if not arguments and "project" in pyproject:
        arguments = shlex.join(["-e", f".[{','.join(extras)}]" if extras else "."])
    # Outside the checkout, where no test runner or linter takes it for the project's own code.
    setup = ["python3 -m venv ~/venv"]
    setup += [f"~/venv/bin/pip install {arguments}"] if arguments else []
    return Stack(setup=setup), "~/venv/bin/"


def _with_checks(lists: dict[str, Any]) -> list[str]:
    """The extras or groups that the drafted checks need, and that an install leaves out."""
    usual = [name for name in lists if name in ("dev", "test", "tests")]
    for tool in ("pytest", "ruff"):
        holders = [name for name, needs in lists.items() if re.search(rf"'{tool}\b", str(needs))]
        if not set(holders) & set(usual):
            usual += holders[:1]
    return sorted(usual)


def _flags(flag: str, names: list[str]) -> str:
    return "".join(f" {flag} {shlex.quote(name)}" for name in names)


def _ruby(project: Project) -> Stack | None:
    if not (gems := project.text("Gemfile")):
        return None
    pinned = (project.top / ".ruby-version").is_file()
    stack = Stack(
        setup=["bundle config set --global path ~/gems && bundle install"],
        tools=["ruby-version" if pinned else "ruby"],
        language="ruby",
    )
    if project.has("config/routes.rb"):
        stack.framework = "Rails"
        stack.validation = ["bundle exec rspec" if project.has("spec") else "bin/rails test"]
        stack.server = 'bin/rails server --binding "$HOST" --port "$PORT"'
        stack.database = databases.for_rails(project)
    elif re.search("jekyll|github-pages", gems):
        stack.framework, stack.validation = "Jekyll", ["bundle exec jekyll build"]
        stack.server = f"bundle exec jekyll serve {ON_HOST_AND_PORT}"
    return stack


def _php(project: Project) -> Stack | None:
    if not project.has("composer.json"):
        return None
    stack = Stack(setup=["composer install --no-interaction"], language="php")
    if project.has("artisan"):
        stack.framework, stack.validation = "Laravel", ["php artisan test"]
        # A server that reloads would drop the variables that choose its database.
        stack.server = f"php artisan serve --no-reload {ON_HOST_AND_PORT}"
        stack.database = databases.for_laravel(project)
        if project.has(".env.example"):
            stack.setup.append("cp .env.example .env && php artisan key:generate")
    return stack


def _python_application(project: Project, made_by: str) -> str:
    """As `module:name`, from the shallowest file that makes one at its top level."""
    for path in project.named(".py")[:500]:
        if "test" not in path and re.fullmatch(r"[\w/]+\.py", path):
            found = re.search(rf"(?m)^(\w+)(?:: *\w+)? *= *(?:{made_by})\(", project.text(path))
            if found:
                module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                return f"{module}:{found[1]}"
    return ""


def _site(project: Project) -> Stack:
    if project.has("hugo.toml", "hugo.yaml"):
        server = 'hugo server --bind "$HOST" --port "$PORT"'
        return Stack("Hugo", validation=["hugo"], server=server, tools=["hugo"])
    for folder in (".", "public", "site", "www", "docs", "src"):
        if project.has(f"{folder}/index.html"):
            return Stack("a static site", server=f"{STATIC_SERVER} --directory {folder}")
    return Stack()


def _make_targets(project: Project) -> list[str]:
    targets = set(re.findall(r"(?m)^([\w-]+) *:(?!=)", project.text("Makefile")))
    return [f"make {name}" for name in ("lint", "check", "test") if name in targets]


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

TAG_LINES = {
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
    """The lines with which an application on `framework` tells Darwin what is deployed."""
    return f"{TAG_LINES.get(framework, ANY_PAGE)}\n{WHERE_FROM}"
