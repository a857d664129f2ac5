"""A database for previews: which throwaway one an application can use, and how it is filled.

A draft migrates only a database that is certain to be a throwaway one. Any other may be real.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from mutations.onboarding.project import Project, table

ENV_EXAMPLES = (".env.example", ".env.sample", ".env.template", ".env.dist", ".example.env")
SERVERS = re.compile(
    r"postg|pgsql|\bpg\b|psycopg|mysql|mariadb|trilogy|oracle|mssql|sqlsrv|mongo", re.IGNORECASE
)
POSTGRES = re.compile(r"postg|pgsql|\bpg\b|psycopg", re.IGNORECASE)
ADDRESS = r"([A-Z_]*(?:DATABASE|DB|POSTGRES)[A-Z_]*_UR[LI])\b"
READS_ADDRESS = re.compile(
    rf"""(?:(?:(?:env|environ)(?:\.\w+)?[(\[]|\bconfig\()\s*["']|\benv\.){ADDRESS}"""
    rf"|^[ \t]+{ADDRESS} *: *\w",  # a field of pydantic's settings
    re.MULTILINE,
)
READS_THE_USUAL = re.compile(r"dj_database_url\.config\(|\benv\.db(_url)?\(")
SERVER_ADDRESS = re.compile(rf"(?:{SERVERS.pattern})[\w+]*://[^\"'\s]", re.IGNORECASE)
SERVER_IN_PARTS = re.compile(
    rf"""ENGINE["'] *:.*(?:{SERVERS.pattern})|\bdatabase["']? *: *\S""", re.IGNORECASE
)
OVERRIDES = re.compile(r"env.*over(ride|write) *[=:] *true", re.IGNORECASE)
DEFAULTS_TO_SQLITE = re.compile(r"""ENGINE["'], *(default *= *)?["'][\w.]*sqlite""")
CHOOSES_SQLITE = re.compile(
    r"""(client|dialect|provider|ENGINE)["']? *[:=,] *(default *= *)?["'][\w.-]*sqlite"""
    r"""|sqlite:/|\.sqlite3?["']"""
)
# As in `if os.getenv("DB") == "postgres":`, with the block that follows.
IF_VARIABLE = re.compile(
    r"""^if os\.(?:getenv|environ\.get)\(["'](\w+)["']\)(?: (?:==|in) [\[("'][\w"', \])]+)?:\n"""
    r"(?:[ \t].*\n?|\n)*",
    re.MULTILINE,
)
SEEDS = r"(seed|(load|create|generate|populate)[-_]?(demo|sample|fake|dummy|initial))[a-z_-]*"
SQLITE_URL = "sqlite:///$HOME/preview.db"
MAX_FIXTURES = 10


@dataclass(frozen=True)
class Database:
    """`steps` come before the preview's server. With a `variable`, the runner starts PostgreSQL."""

    steps: list[str] = field(default_factory=list)
    variable: str = ""

    def then(self, *steps: str) -> "Database":
        return replace(self, steps=[*self.steps, *steps])


def for_django(project: Project, manage: str, needs: set[str]) -> Database:
    settings = project.matching("**/*settings.py", "**/settings/*.py")
    if not (database := _throwaway(project, settings, needs, SQLITE_URL)):
        return Database()
    database = database.then(f"{manage} migrate --noinput")
    if commands := _seeds(project, "/management/commands/"):
        return database.then(f"{manage} {commands[0].rpartition('/')[2].removesuffix('.py')}")
    fixtures = [
        f"./{path}"
        for path in project.matching("**/fixtures/*.json", "**/fixtures/*.yaml")
        if "test" not in path and re.search(r"""\bmodel"?: *"?\w+\.\w+""", project.text(path))
    ]
    if 0 < len(fixtures) <= MAX_FIXTURES:
        return database.then(f"{manage} loaddata {shlex.join(fixtures)}")
    return database


def for_sqlalchemy(project: Project, run: str, needs: set[str], flask: str = "") -> Database:
    """`flask` is its command, for an application that has one."""
    sources = [path for path in project.named(".py") if "test" not in path][:500]
    names = r"(^|/)(config|settings|database|db|env|app|__init__)(\.py$|/\w+\.py$)"
    settings = [path for path in sources if re.search(names, path)]
    settings += project.matching("alembic.ini")
    if flask and "flask_migrate" in needs and project.has("migrations/env.py"):
        steps = [f"{flask} db upgrade"]
    elif project.has("alembic.ini"):
        steps = [f"{run}alembic upgrade head"]
    else:
        steps = []
    if flask:
        code = " ".join(map(project.text, sources))
        for name in [SEEDS] if steps else ["init[-_]?db", SEEDS]:
            if found := re.search(rf"""\.command\(\s*["']({name})["']""", code):
                steps.append(f"{flask} {found[1]}")
    if not (steps and (database := _throwaway(project, settings, needs, SQLITE_URL))):
        return Database()
    scripts = _seeds(project, "(^|/)") or project.named("/initial_data.py")
    modules = (path.removesuffix(".py").replace("/", ".") for path in scripts[:1])
    return database.then(*steps, *(f"{run}python -m {shlex.quote(name)}" for name in modules))


def for_rails(project: Project) -> Database:
    """`db:prepare` makes the databases of development and test, and runs `db/seeds.rb`."""
    deployed = r"(?ms)^(production|staging):.*?(?=^\w|\Z)"
    text = re.sub(deployed, "", _code(project, "config/database.yml"))
    if "sqlite" in text and not SERVERS.search(text + _code(project, ".env")):
        return Database(["bin/rails db:prepare"])
    # DATABASE_URL replaces the parts of one database, but neither a `url` nor a second database.
    is_plain = not re.search(r"(?m)^ +(primary:|url:(?!.*DATABASE_URL\b))", text)
    if POSTGRES.search(text) and is_plain:
        has_schema = project.has("db/schema.rb", "db/structure.sql")
        create = "db:schema:load" if has_schema else "db:migrate"
        return Database([f"bin/rails {create} db:seed"], "DATABASE_URL")
    return Database()


def for_laravel(project: Project) -> Database:
    """Real variables win over `.env`, and Laravel's migrations run on SQLite."""
    if project.has("bootstrap/cache/config.php"):  # which would win over both
        return Database()
    seed = " --seed" if project.named("/DatabaseSeeder.php") else ""
    return Database(
        [
            'export DB_CONNECTION=sqlite DB_DATABASE="$HOME/preview.db" DB_URL= DATABASE_URL=',
            'touch "$DB_DATABASE"',
            f"php artisan migrate --force{seed}",
        ]
    )


def for_node(project: Project, manager: str, run: str, needs: set[str]) -> Database:
    package = project.document("package.json")
    scripts = table(package, "scripts")

    def script(*names: str) -> list[str]:
        return [f"{manager} run {name}" for name in names if name in scripts][:1]

    seed = script("db:seed", "seed")
    if schemas := project.named(".prisma"):
        settings = [*schemas, *project.matching("prisma.config.*")]
        if "directUrl" in " ".join(map(project.text, settings)):
            return Database()  # a second address, which migrations would use
        has_history = project.matching("**/migrations/*/migration.sql")
        steps = [f"{run} prisma {'migrate deploy' if has_history else 'db push'}"]
        if "seed" in table(package, "prisma") or "seed:" in project.text(settings[-1]):
            seed = [f"{run} prisma db seed"]
    elif settings := project.matching("drizzle.config.*"):
        has_history = project.named("/meta/_journal.json")
        steps = [f"{run} drizzle-kit {'migrate' if has_history else 'push'}"]
    elif settings := project.matching("knexfile.*"):
        steps = [f"{run} knex migrate:latest"]
        seed = seed or [f"{run} knex seed:run"] * bool(project.matching("**/seeds/*"))
    elif "sequelize-cli" in needs:
        settings = project.matching("**/config/config.js*", "**/config/database.js*")
        steps = [f"{run} sequelize-cli db:migrate"]
        seeders = project.matching("**/seeders/*")
        seed = seed or [f"{run} sequelize-cli db:seed:all"] * bool(seeders)
    else:
        return Database()
    is_address = schemas or "@libsql/client" in needs
    database = _throwaway(project, settings, needs, f"{'file:' * bool(is_address)}$HOME/preview.db")
    return database.then(*steps, *seed) if database else Database()


def copy_of_example(project: Project, database: Database) -> list[str]:
    """Many applications need a `.env`. But tests would empty a real database that it names."""
    names = _named_in(project, *ENV_EXAMPLES)
    if ".env" in project.files or (SERVERS.search(names) and not database.variable):
        return []
    return [f"cp {name} .env" for name in ENV_EXAMPLES if name in project.files][:1]


def _named_in(project: Project, *dotenvs: str) -> str:
    """The values that these files give to settings of a database."""
    text = "\n".join(_code(project, name) for name in dotenvs)
    lines = re.findall(r"(?mi)^([\w ]*(?:DB|DATABASE|SQL|POSTGRES|MONGO)\w*) *=(.*)", text)
    return " ".join(value for name, value in lines if not re.search("USER|PASS", name))


def _throwaway(
    project: Project, settings: Sequence[str], needs: Iterable[str], sqlite: str
) -> Database | None:
    """None unless the settings lead to SQLite, or to an address that a variable replaces."""
    given = " ".join(_code(project, name) for name in (".env", *ENV_EXAMPLES))

    def if_it_runs(block: re.Match[str]) -> str:
        """A preview has no variables but Darwin's and those of `.env`."""
        is_set = re.fullmatch(ADDRESS, block[1]) or re.search(rf"\b{block[1]} *=", given)
        return block[0] if is_set or block[1] in ("CI", "HOST", "PORT") else ""

    texts = [IF_VARIABLE.sub(if_it_runs, _code(project, path)) for path in settings]
    whole, dotenv = "\n".join(texts), _named_in(project, ".env", *ENV_EXAMPLES)
    named = _variables_in(whole)
    has_sqlite = CHOOSES_SQLITE.search(whole) or ("sqlite" in whole and "sqlite" in dotenv)
    if any(map(_names_a_server, texts)) or len(named) > 1 or OVERRIDES.search(whole):
        return None
    if not named:
        return Database() if has_sqlite and not SERVERS.search(dotenv) else None
    [variable] = named
    if has_sqlite:
        return Database([f'export {variable}="{sqlite}"'])
    if POSTGRES.search(" ".join([whole, dotenv, *needs])):
        return Database(variable=variable)
    return None


def _names_a_server(text: str) -> bool:
    """Whether these settings can reach one in some way that no variable of ours replaces."""
    if not SERVERS.search(text) or DEFAULTS_TO_SQLITE.search(text):
        return False
    if not _variables_in(text):
        return not re.search(r"datasource \w+ \{(?![^}]*url)", text)  # Prisma 7 has none there
    statements = re.sub(r"([(,\\]|\bor|\|\||\?\?) *\n", r"\1", text).splitlines()
    addresses = (line for line in statements if SERVER_ADDRESS.search(line))
    return bool(SERVER_IN_PARTS.search(text)) or not all(map(_variables_in, addresses))


def _variables_in(text: str) -> set[str]:
    named = {"".join(found) for found in READS_ADDRESS.findall(text)}
    own = {name for name in named if "TEST" not in name}
    return own or ({"DATABASE_URL"} if READS_THE_USUAL.search(text) else set())


def _code(project: Project, path: str) -> str:
    """Without its comments. A `.env` that git ignores is in no checkout."""
    text = project.text(path) if path in project.files else ""
    return re.sub(r"(?m)^[ \t]*(#|//).*", "", text)


def _seeds(project: Project, folder: str) -> list[str]:
    scripts = (path for path in project.named(".py") if not re.search("test|versions/", path))
    return [path for path in scripts if re.search(rf"{folder}{SEEDS}\.py$", path)]
