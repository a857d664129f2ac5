import json
import random
import re
import subprocess

import pytest
import yaml
from django.core.management import CommandError

from mutations.onboarding import services
from mutations.onboarding.stacks import ANY_PAGE, NODE_FRAMEWORKS, TAG_LINES
from mutations.onboarding.workflows import TOOLS, problem_with, workflows
from mutations.runner.policy import PathRules
from mutations.targets.rules.contract import MAX_CONTRACT_BYTES, parse_contract
from mutations.targets.rules.metadata import read_metadata
from tests.support.programs import find_program
from tests.support.repositories import CONTRACT, ENVIRONMENT, Clone
from tests.support.site import darwin

EVOLVE = ".github/workflows/darwin-evolve.yml"


def package(scripts=None, *dependencies):
    needs = dict.fromkeys(dependencies, "1")
    return json.dumps({"name": "@acme/Shop Front", "scripts": scripts, "dependencies": needs})


NEXT = {
    "package.json": package({"lint": "eslint", "test": "vitest", "build": "next build"}, "next"),
    "pnpm-lock.yaml": "",
    "app/layout.tsx": "layout",
    "app/page.tsx": "",
    "app/(shop)/products/[id]/page.tsx": "",
    "app/api/auth/[...nextauth]/route.ts": "",
    "components/StripeForm.tsx": "",
    "components/AuthorCard.tsx": "",
}
DJANGO = {
    "manage.py": "from django.core.management import execute_from_command_line",
    "pyproject.toml": '[project]\nname = "blog"\ndependencies = ["Django", "pytest-django"]',
    "uv.lock": "",
    "site/settings.py": 'ROOT_URLCONF = "site.urls"',
    "site/urls.py": 'path("admin/", admin.site.urls), path("posts/", include("posts.urls"))',
    "posts/urls.py": 'path("", views.all), path("<int:pk>/edit/", views.edit)',
    "posts/migrations/0001_initial.py": "",
    "billing/views.py": "",
}
RAILS = {
    "Gemfile": 'gem "rails"',
    "Gemfile.lock": "",
    "config/routes.rb": 'draw do\n  root "home#index"\n  resources :orders\n  get "help"\nend',
    "app/views/orders/index.html.erb": "",
    "app/controllers/sessions_controller.rb": "",
    "db/migrate/1_create.rb": "",
}
STATIC = {
    "index.html": "",
    "about/index.html": "",
    "prices.html": "",
    "css/site.css": "",
    "Makefile": "CC := cc\ntest:\n\thtmlproofer .\n",
}


@pytest.fixture
def project(tmp_path):
    clone = Clone(tmp_path)
    clone.git("init", "--initial-branch=trunk")
    clone.git("remote", "add", "origin", "git@github.com:acme/shop.git")
    return clone


TOO_WIDE = "lock ordinary files"


def drafted(project, files, folder="."):
    project.write(files)
    printed = darwin("init", project.path / folder)
    return parse_contract((project.path / folder / "darwin.target.json").read_text()), printed


def outcomes(project):
    return list(darwin("init", project.path, "--json")["files"].values())


@pytest.mark.parametrize(
    ("files", "commands", "routes", "mutable", "guarded", "tag"),
    [
        (
            NEXT,
            ["pnpm install --frozen-lockfile", "pnpm run lint", "pnpm run test", "pnpm run build"],
            ["/", "/products/:id"],
            ["app/page.tsx", "components/AuthorCard.tsx"],
            ["app/api/auth/new.ts", "components/StripeForm.tsx", "app/package.json", "app/.env"],
            "export const metadata",
        ),
        (
            DJANGO,
            ["uv sync --locked", "uv run python manage.py check", "uv run python -m pytest"],
            ["/posts", "/posts/:pk/edit"],
            ["posts/urls.py"],
            ["site/migrations/0001.py", "billing/views.py", "site/settings.py", "uv.lock"],
            "context_processors",
        ),
        (
            RAILS,
            ["bundle config set --global path ~/gems && bundle install", "bin/rails test"],
            ["/", "/help", "/orders", "/orders/:id"],
            ["app/views/orders/index.html.erb"],
            ["app/controllers/sessions_controller.rb", "db/migrate/2.rb", "Gemfile.lock"],
            "tag.meta",
        ),
        (
            STATIC,
            ["make test"],
            ["/", "/about", "/prices.html"],
            ["index.html", "css/site.css"],
            ["Makefile"],
            "__COMMIT_SHA__",
        ),
    ],
    ids=["next", "django", "rails", "static"],
)
def test_a_contract_is_drafted_from_what_the_repository_holds(
    project, files, commands, routes, mutable, guarded, tag
):
    contract, printed = drafted(project, files)
    assert contract.setup_commands + contract.validation_commands == commands
    assert (contract.application.routes, contract.default_branch) == (routes, "trunk")
    assert all(map(contract.path_rules.allows, mutable))
    assert all(map(contract.path_rules.protects, guarded))
    assert "$PORT" in contract.preview.command
    assert tag in printed


SQLITE = "# or postgresql\nENGINE = 'django.db.backends.sqlite3'"
LARAVEL = {"composer.json": "{}", "artisan": "", "database/seeders/DatabaseSeeder.php": ""}
POSTGRES = "DATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql'}}"
FROM_URL = "DATABASES = {'default': env.db(\n    default='postgres://localhost/blog')}"
OPTIONAL = f"{SQLITE}\nif os.getenv('DB') == 'postgres':\n    {POSTGRES}\n"
MIGRATE = "uv run python manage.py migrate --noinput"
FIXTURE = '[{"model": "posts.post"}]'
FLASK = {
    "requirements.txt": "Flask\nFlask-Migrate",
    "app.py": "app = Flask(__name__)",
    "migrations/env.py": "current_app.config.get('SQLALCHEMY_DATABASE_URI')",
}
ALEMBIC = {"requirements.txt": "fastapi\npsycopg", "main.py": "app = FastAPI()", "seed.py": ""}
READS = "URI = os.environ.get('DATABASE_URL')"
KNEX = {"package.json": package({"start": "node ."}, "express"), "migrations/1_users.js": ""}


def prisma(provider, url='env("DB_URL")'):
    return {
        "package.json": package({"db:seed": "tsx seed.ts"}, "next", "prisma"),
        "prisma/schema.prisma": f'datasource db {{\n provider = "{provider}"\n url = {url}\n}}',
        "prisma/migrations/1/migration.sql": "",
    }


PRISMA = "npx --no -- prisma migrate deploy && npm run db:seed"


@pytest.mark.parametrize(
    ("files", "first", "postgres_at"),
    [
        (DJANGO | {"site/settings.py": SQLITE}, MIGRATE, None),
        (DJANGO | {"site/settings.py": OPTIONAL}, MIGRATE, None),
        (DJANGO | {"site/settings.py": FROM_URL}, MIGRATE, "DATABASE_URL"),
        (
            DJANGO | {"site/settings.py": SQLITE, "posts/management/commands/seed_posts.py": ""},
            f"{MIGRATE} && uv run python manage.py seed_posts",
            None,
        ),
        (
            DJANGO
            | {"site/settings.py": SQLITE}
            | dict.fromkeys(["posts/fixtures/a.json", "posts/tests/fixtures/b.json"], FIXTURE),
            f"{MIGRATE} && uv run python manage.py loaddata ./posts/fixtures/a.json",
            None,
        ),
        (
            RAILS
            | {"config/database.yml": "test:\n  adapter: sqlite3\nproduction:\n  adapter: pg"},
            "bin/rails db:prepare",
            None,
        ),
        (
            RAILS | {"config/database.yml": "adapter: postgresql"},
            "bin/rails db:migrate db:seed",
            "DATABASE_URL",
        ),
        (
            LARAVEL | {".env.example": "DB_CONNECTION=mysql"},
            'export DB_CONNECTION=sqlite DB_DATABASE="$HOME/preview.db" DB_URL= DATABASE_URL= && '
            'touch "$DB_DATABASE" && php artisan migrate --force --seed',
            None,
        ),
        (
            FLASK | {"config.py": f"{READS} or 'sqlite:///app.db'"},
            'export DATABASE_URL="sqlite:///$HOME/preview.db" && '
            "~/venv/bin/flask --app app:app db upgrade",
            None,
        ),
        (
            ALEMBIC | {"alembic.ini": "", "alembic/env.py": READS},
            "~/venv/bin/alembic upgrade head && ~/venv/bin/python -m seed",
            "DATABASE_URL",
        ),
        (prisma("sqlite"), f'export DB_URL="file:$HOME/preview.db" && {PRISMA}', None),
        (prisma("postgresql"), PRISMA, "DB_URL"),
    ],
)
def test_a_preview_migrates_and_seeds_a_throwaway_database(project, files, first, postgres_at):
    contract, printed = drafted(project, files)
    assert contract.preview.command.rpartition(" && ")[0] == first
    assert (contract.database and contract.database.variable) == postgres_at
    assert "The preview makes no database" not in printed


@pytest.mark.parametrize(
    "files",
    [
        DJANGO | {"site/settings.py": POSTGRES},
        DJANGO | {"site/settings.py": SQLITE, ".env": "DATABASE_URL=mysql://db/shop"},
        DJANGO | {"site/settings/dev.py": POSTGRES, "site/settings/live.py": FROM_URL},
        DJANGO | {"site/settings.py": f"{POSTGRES}\nif not DEBUG:\n    {FROM_URL}"},
        DJANGO | {"site/settings.py": f"load_dotenv(override=True)\n{FROM_URL}"},
        FLASK | {"config.py": f"class Dev:\n URI = 'postgresql://db/dev'\nclass Live:\n {READS}"},
        RAILS | {"config/database.yml": "development:\n  url: postgres://db/shop"},
        DJANGO | {"site/settings.py": OPTIONAL, ".env": "DB=postgres"},
        KNEX | {"knexfile.js": "client: env.CLIENT, pool: env.CLIENT == 'sqlite3' ? 1 : 5"},
        prisma("postgresql", '"postgresql://db/shop"'),
        prisma("mysql") | {".env.example": "DB_URL=mysql://localhost/shop"},
        KNEX | {"knexfile.js": "dev: {client: 'pg', database: 'a'}, live: process.env.DB_URL"},
    ],
)
def test_a_database_that_may_be_a_real_one_is_never_migrated(project, files):
    contract, printed = drafted(project, files)
    assert (" && " in contract.preview.command, contract.database) == (False, None)
    assert not any(".env" in command for command in contract.setup_commands)
    assert "The preview makes no database" in printed


@pytest.mark.parametrize(
    ("lock", "lists", "install"),
    [
        ("uv.lock", 'optional-dependencies.dev = ["ruff"]', "uv sync --locked --extra dev"),
        (
            "uv.lock",
            '[dependency-groups]\ndev = ["ruff"]\nqa = ["pytest>=8"]\ndocs = ["sphinx"]',
            "uv sync --locked --group qa",
        ),
        ("poetry.lock", 'optional-dependencies.ci = ["pytest"]', "poetry install --extras ci"),
        ("a.py", 'optional-dependencies.lint = ["ruff"]', "~/venv/bin/pip install -e '.[lint]'"),
    ],
)
def test_set_up_installs_the_tools_of_the_drafted_checks(project, lock, lists, install):
    contract, _ = drafted(project, {lock: "", "pyproject.toml": f'[project]\nname = "a"\n{lists}'})
    assert contract.setup_commands[-1] == install


PIP, NPM = {"requirements.txt": ""}, {"package.json": '{"engines": {"node": ">=18 <23"}}'}


@pytest.mark.parametrize(
    ("files", "languages"),
    [
        (PIP | {".python-version": "# ours\n3.12.4\n", "runtime.txt": "python-3.9.1"}, "3.12"),
        (PIP | {".python-version": "my-venv", "runtime.txt": "python-3.9.1"}, "3.9"),
        (PIP | {"pyproject.toml": '[project]\nrequires-python = ">=3.12"'}, ">=3.12"),
        (PIP | {"Dockerfile": "FROM python:3.13-slim AS base"}, "3.13"),
        (PIP | {"mise.toml": '[tools]\npython = ["3.10"]'}, "3.10"),
        (NPM, ">=18 <23"),
        (NPM | {".nvmrc": "v22.11.0"}, "22"),
        (NPM | {".nvmrc": "lts/iron"}, "20"),
        (NPM | {".nvmrc": "lts/*"}, ">=18 <23"),
        (NPM | {".tool-versions": "python 3.8.1\nnodejs 21.1.0"}, "21"),
        ({"Gemfile": 'ruby "~> 3.3.0"'}, "~> 3.3.0"),
        ({"composer.json": '{"require": {"php": "^8.2"}}'}, "^8.2"),
        (DJANGO | {".python-version": "3.13"}, ""),  # uv reads it, and fetches that Python
    ],
)
def test_the_projects_own_language_version_is_asked_for(project, files, languages):
    assert " ".join(drafted(project, files)[0].languages.values()) == languages


@pytest.mark.parametrize(
    ("origin", "flags", "has_runner"),
    [
        ("", [], False),
        ("https://codeberg.org/acme/shop", [], False),
        ("https://codeberg.org/acme/shop", ["--actions"], True),
        ("git@github.com:acme/shop.git", [], True),
        ("https://me:s3cret@github.com/acme/shop", [], True),
        ("git@github.com:acme/shop.git", ["--no-actions"], False),
    ],
)
def test_the_runner_is_written_only_on_github_or_when_asked(project, origin, flags, has_runner):
    project.git("config", "remote.origin.url", origin)
    project.commit(STATIC)
    darwin("init", project.path, *flags)
    others = [".darwin/", ".github/"] if has_runner else []
    assert project.git("status", "--porcelain").split()[1::2] == [*others, "darwin.target.json"]
    assert len((project.path / "darwin.target.json").read_text().splitlines()) < 20


def test_a_script_that_cannot_pass_or_end_is_no_check_and_the_gap_is_pointed_out(project):
    scripts = {"test": 'echo "Error: no test specified" && exit 1', "lint": "eslint --watch"}
    contract, printed = drafted(project, {"package.json": package(scripts)})
    assert (contract.target_id, contract.validation_commands) == ("shop-front", [])
    assert "validationCommands is empty" in printed
    assert "mutablePaths covers no file" in printed


def test_other_peoples_code_and_test_pages_are_not_the_application(project):
    files = ["index.html", "js/app.js", "bower_components/lib/base.js", "test/runner.html"]
    contract, _ = drafted(project, dict.fromkeys(files, "\n"))
    assert (contract.mutable_paths, contract.application.routes) == (["js/**", "*.html"], ["/"])


def test_a_monorepos_applications_get_a_contract_each_and_share_the_workflows(project):
    web = {f"apps/web/{path}": text for path, text in NEXT.items() if "lock" not in path}
    contract, printed = drafted(project, web | {"pnpm-lock.yaml": ""}, "apps/web")
    assert contract.setup_commands == ["cd ../../ && pnpm install --frozen-lockfile"]
    assert contract.mutable_paths == ["app/**", "components/**"]
    assert "--folder apps/web" in printed
    drafted(project, {f"api/{path}": text for path, text in DJANGO.items()}, "api")
    workflow = (project.path / EVOLVE).read_text()
    assert "corepack" in workflow
    assert "pipx install uv" in workflow


def test_it_is_harmless_twice_and_keeps_every_edit(project):
    project.write(STATIC)
    assert outcomes(project) == ["added"] * 4
    project.commit({})
    assert outcomes(project) == ["up to date"] * 4
    assert project.git("status", "--porcelain") == ""

    edits = {EVOLVE: "# ours\n", ".darwin/runner/job.py": "# ours\n"}
    project.commit(edits | {"darwin.target.json": json.dumps(CONTRACT)})
    assert outcomes(project) == ["up to date", "kept", "kept", "up to date"]
    assert project.git("status", "--porcelain") == ""


def test_an_older_runner_is_replaced_whole(project, monkeypatch):
    current = services.runner_files()
    older = current | {".darwin/runner/job.py": "old\n", ".darwin/runner/retired.py": "old\n"}
    with monkeypatch.context() as then:
        then.setattr(services, "runner_files", lambda: older)
        outcomes(project)
    assert outcomes(project)[1] == "updated"
    files = (project.path / ".darwin/runner").iterdir()
    assert {f".darwin/runner/{file.name}": file.read_text() for file in files} == current


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"package.json": "{"}, "unreadable_file"),
        ({"darwin.target.json": "{}"}, "invalid_contract"),
    ],
)
def test_a_broken_file_is_named_and_nothing_is_written(project, files, code):
    project.commit(files)
    with pytest.raises(CommandError, match=rf"{next(iter(files))} is not valid.*{code}"):
        darwin("init", project.path)
    assert project.git("status", "--porcelain") == ""


def test_nothing_is_written_outside_a_repository_or_through_a_link(tmp_path):
    with pytest.raises(CommandError, match="git init"):
        darwin("init", tmp_path)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    Clone(tmp_path).git("init", "shop")
    (tmp_path / "shop/.github").symlink_to(elsewhere)
    with pytest.raises(CommandError, match="link_in_the_way"):
        darwin("init", tmp_path / "shop", "--actions")
    assert list(elsewhere.iterdir()) == []


def test_a_token_in_the_remotes_address_is_not_printed(project):
    assert "--repo https://github.com/acme/shop --token-stdin " in darwin("init", project.path)
    project.git("remote", "set-url", "origin", "https://me:s3cret@github.com/acme/shop.git")
    assert "s3cret" not in darwin("init", project.path)


PASSWORD_FORM = '<form method="post"><input type="password" name="password"></form>'
# By stack: the files of each kind, and under None those that must stay open.
APPLICATIONS = {
    "django": {
        "authentication": {
            "accounts/views.py": "def profile(request): ...",
            "members/views.py": "def enter(request):\n    login(request, user)",
            "templates/accounts/login.html": "{{ form }}",
            "templates/registration/register.html": "<h1>Sign up</h1>{{ form }}",
            "templates/members/enter.html": PASSWORD_FORM,
            "templates/registration/logged_out.html": "Goodbye",
            "site/urls.py": 'path("accounts/", include("allauth.urls"))',
        },
        "payments": {"shop/gateway.py": "import stripe"},
        "database migrations": {"shop/migrations/0001_initial.py": "", "shop/migrations.go": ""},
        "secrets": {"shop/mail.py": 'KEY = "dwn_' + "Zq8-xT3_vLm" * 4 + '"'},
        "deployment": {"shop/Dockerfile": "", "docker/start.sh": ""},
        "build and settings": {
            "site/settings.py": "",
            "manage.py": "",
            "api/config.py": "class Settings(BaseSettings): ...",
            "feed/config.py": 'SECRET_KEY = os.environ["KEY"]',
        },
        None: {
            "static/css/auth.css": "input[type=password] {}",
            "static/login/logo.svg": "",
            "blog/authors.py": "@login_required\ndef author(request): ...",
            "blog/views/settings.py": "",
            "blog/config.py": "POSTS_A_PAGE = 10",
            "books/accounts/views.py": "def balance(request): ...",
            "books/accounts/urls.py": "",
            "templates/accounts/appearance.html": "{% csrf_token %}",
            "templates/base.html": "<a href=\"{% url 'login' %}\">Log in</a>",
            "templates/events/register.html": "Book a seat",
            "templates/privacy_policy.html": "Our admin keeps no password.",
        },
    },
    "next": {
        "authentication": {
            "app/(auth)/login/page.tsx": "",
            "app/(auth)/join/page.tsx": "",
            "components/SignInButton.tsx": "",
            "lib/token.ts": "export const read = () => cookies().get('id')",
            "lib/users.ts": 'import bcrypt from "bcrypt"',
            "lib/verification.ts": "createCookieSessionStorage({})",
            "lib/providers/github.ts": "new Strategy({clientSecret, redirectURI})",
            "app/settings/change-email.tsx": "",
        },
        "payments": {
            "app/api/hooks/route.ts": 'request.headers.get("stripe-signature")',
            "components/Card.tsx": '<input autoComplete="cc-number" />',
        },
        "database migrations": {"drizzle/0000_start.sql": ""},
        "deployment": {"vercel.json": "{}"},
        None: {
            "app/settings/page.tsx": "await getServerSession()",
            "app/checkout/page.tsx": "<h1>Next: payment</h1>",
            "app/shop/(auth)/orders/page.tsx": "",
            "app/migrate/page.tsx": "",
            "app/deployments/page.tsx": "",
            "components/AuthorCard.tsx": "",
            "components/StripedTable.tsx": "",
            "components/DesignInput.tsx": 'type === "password"',
            "components/icons/Login.tsx": "",
            "components/SignInButton.module.css": "",
            "lib/design/tokens.ts": "export const gap = 4",
            "lib/use-camera-permission.ts": "navigator.permissions.query()",
        },
    },
    "rails": {
        "authentication": {
            "app/models/user.rb": "has_secure_password",
            "app/policies/post_policy.rb": "",
            "app/views/users/new.html.erb": "<%= form.password_field :word %>",
        },
        "payments": {"app/jobs/renew_job.rb": "Stripe::Charge.create(amount)"},
        "secrets": {"config/credentials/production.yml.enc": ""},
        None: {
            "app/controllers/accounts_controller.rb": "before_action :authenticate_user!",
            "app/controllers/yoga/session_list.rb": "before_action :authenticate_user!",
            "app/views/settings/show.html.erb": "",
        },
    },
    "laravel": {
        "authentication": {"app/Http/Controllers/DoorController.php": "Auth::attempt($given)"},
        None: {
            "app/Http/Controllers/PostController.php": "Auth::user()",
            "lang/en/passwords.php": "",
        },
    },
}


def protection(project):
    return darwin("init", project.path, "--json")["protection"]


@pytest.mark.parametrize("kinds", APPLICATIONS.values(), ids=APPLICATIONS)
def test_files_are_protected_for_what_they_do_and_not_for_a_similar_name(project, kinds):
    contract, printed = drafted(project, {p: t for some in kinds.values() for p, t in some.items()})
    assert [path for path in kinds[None] if not contract.path_rules.allows(path)] == []
    sensitive = [path for kind, files in kinds.items() if kind for path in files]
    assert [path for path in sensitive if not contract.path_rules.protects(path)] == []
    assert all(pattern in printed for pattern in contract.protected_paths)
    for kind, cover in protection(project).items():
        assert (bool(cover["protected"]), cover["open"]) == (kind in kinds, [])
        assert all(map(PathRules([], cover["protected"]).protects, kinds.get(kind, ())))


def test_a_kind_that_was_not_found_is_not_claimed(project):
    files = ["index.html", "css/password.css", "img/payment/visa.png", "tests/test_auth.py"]
    contract, printed = drafted(project, dict.fromkeys(files, "password"))
    assert (contract.application.protected_areas, contract.protected_paths) == ([], ["**/.env*"])
    for kind in ("authentication", "payments", "database migrations", "secrets", "deployment"):
        assert re.search(rf"{kind} +none found", printed)


def test_a_contract_that_is_already_there_is_told_what_it_leaves_open(project):
    files = ["src/login.html", "src/auth/a.js", "src/auth/b.js", "src/payments/a.js", "sso/a.js"]
    ours = CONTRACT | {"protectedPaths": ["src/payments/**", "src/auth/a.js"]}
    written = dict.fromkeys(files, "") | {"darwin.target.json": json.dumps(ours)}
    contract, printed = drafted(project, written)
    assert contract.protected_paths == ours["protectedPaths"]
    assert "NOT PROTECTED: src/auth/b.js, src/login.html" in printed
    assert "A change may touch authentication. Add" in printed
    assert protection(project)["authentication"]["protected"] == ["sso/a.js", "src/auth/a.js"]
    assert protection(project)["payments"] == {"protected": ["src/payments"], "open": []}


def test_a_product_named_for_a_kind_is_not_locked_whole(project):
    pages = {f"billing_app/page{number}.html": "" for number in range(30)}
    contract, _ = drafted(project, pages | {"billing_app/login.html": ""})
    assert contract.protected_paths == ["billing_app/login.html", "**/.env*"]


def test_a_large_repository_fits_a_contract_with_its_ordinary_files_open(project):
    numbers = range(250)
    sensitive = [f"src/part{n}/{name}" for n in numbers for name in ("login.js", f"auth_{n}.js")]
    ordinary = [f"src/part{n}/{name}" for n in numbers for name in ("author.js", "login.css")]
    contract, printed = drafted(project, dict.fromkeys([*sensitive, *ordinary], ""))
    assert all(map(contract.path_rules.protects, sensitive))
    assert all(map(contract.path_rules.allows, ordinary))
    assert TOO_WIDE not in printed


def test_where_only_a_wide_pattern_fits_it_is_pointed_out(project):
    forms = {f"src/forms/{number}.html": PASSWORD_FORM for number in range(250)}
    contract, printed = drafted(project, forms | {"src/forms/a.html": "", "src/home.html": ""})
    assert contract.protected_paths == ["src/forms", "**/.env*"]
    assert f"{TOO_WIDE} too: src/forms." in printed


@pytest.mark.parametrize("count", [40, 220])
def test_any_names_give_a_valid_contract_that_protects_them(project, count):
    chance = random.Random(count)

    def name():
        return "".join(chance.choices("a*?[]{},!\\ é漢", k=chance.choice([1, 3, 62, 80])))

    paths = [
        f"{name()}/{name()}/{chance.choice(['', name() + '/'])}payments.js" for _ in range(count)
    ]
    contract, _ = drafted(project, dict.fromkeys(paths, ""))
    assert all(map(contract.path_rules.protects, paths))
    assert (project.path / "darwin.target.json").stat().st_size <= MAX_CONTRACT_BYTES


def test_the_lines_for_a_static_site_give_tags_that_darwin_reads(tmp_path):
    lines = ANY_PAGE.splitlines()
    (page := tmp_path / "index.html").write_text("\n".join(lines[1:3]))
    variables = ENVIRONMENT | {"COMMIT_SHA": "ab" * 20}
    subprocess.run("\n".join(lines[4:]), shell=True, cwd=tmp_path, env=variables, check=True)
    assert read_metadata(page.read_bytes()).app_version == "ab" * 6
    assert {name for name, _ in NODE_FRAMEWORKS.values()} - set(TAG_LINES) == {"Angular"}


def test_actionlint_passes_on_the_workflows(project):
    actionlint = find_program("actionlint", hint="see https://github.com/rhysd/actionlint")
    files = workflows(TOOLS)
    project.write(files)
    done = subprocess.run([actionlint, *files], cwd=project.path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("text", workflows(TOOLS).values(), ids=["evolve", "rollback"])
def test_no_script_of_a_workflow_holds_an_expression_and_no_checkout_keeps_a_token(text):
    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    assert not any("${{" in step.get("run", "") for step in steps)
    checkouts = [step["with"] for step in steps if "checkout" in step.get("uses", "")]
    assert [one["persist-credentials"] for one in checkouts] == [False] * 5
    assert problem_with(text) == ""


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("contents: read", "contents: write", "token that can write"),
        ("permissions:\n  contents: read\n", "", "token that can write"),
        ("secrets.OPENAI_API_KEY", "secrets.DARWIN_CALLBACK_SECRET", "the callback secret"),
        ("run-name: Darwin", "run-name: Ours", "run-name"),
        ("jobs:", "jobs: [", "YAML is broken"),
    ],
)
def test_an_edit_that_breaks_a_workflows_promise_is_named(old, new, problem):
    assert problem in problem_with(workflows([])[EVOLVE].replace(old, new))
