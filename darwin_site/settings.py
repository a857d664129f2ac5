"""What people may change comes from the environment; docs/public-surface.md lists each setting."""

import os
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from darwin_site import environment
from darwin_site.access.sso.provider import read_provider
from darwin_site.lib import logs

django_stubs_ext.monkeypatch()
env = environ.Env()

_package = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

DARWIN_HOME = environment.home_folder()
DARWIN_KEYS = environment.load_keys(DARWIN_HOME)
DARWIN_PUBLIC_URL = environment.origin("DARWIN_PUBLIC_URL")
DARWIN_INGEST_URL = environment.origin("DARWIN_INGEST_URL")
DARWIN_INGEST_RATE = environment.positive("DARWIN_INGEST_RATE", 50)
DARWIN_QUERY_MEMORY_MB = environment.positive("DARWIN_QUERY_MEMORY_MB", 1_000)
DARWIN_QUERY_THREADS = environment.positive("DARWIN_QUERY_THREADS", min(4, os.cpu_count() or 1))
DARWIN_TRUSTED_PROXIES = environment.networks("DARWIN_TRUSTED_PROXIES")
DARWIN_METRICS_TOKEN: str = env.str("DARWIN_METRICS_TOKEN", default="").strip()
if 0 < len(DARWIN_METRICS_TOKEN) < 16:
    raise ImproperlyConfigured("DARWIN_METRICS_TOKEN needs at least 16 characters.")
DARWIN_OIDC = read_provider(env.ENVIRON)
DARWIN_EMBEDDING_MODEL: str = env.str("DARWIN_EMBEDDING_MODEL", default="")
DARWIN_RERANKING_MODEL: str = env.str("DARWIN_RERANKING_MODEL", default="")
DARWIN_ATTACHMENT_FOLDER = Path(
    env.str("DARWIN_ATTACHMENT_FOLDER", default="") or DARWIN_HOME / "documents"
)

HARNESS_ROOT = Path(env.str("HARNESS_ROOT", default="") or DARWIN_HOME / "harness")
HARNESS_ROOT = HARNESS_ROOT.expanduser().resolve()
HARNESS_CHROMIUM: str = env.str("HARNESS_CHROMIUM", default="")
HARNESS_VERIFIER = environment.choice("HARNESS_VERIFIER", "programmatic", "uv", "ensemble")
HARNESS_UV_COMMAND: str = env.str("HARNESS_UV_COMMAND", default="")
HARNESS_EXPLORER_MODEL: str = env.str("HARNESS_EXPLORER_MODEL", default="")
HARNESS_VERIFIER_MODEL: str = env.str("HARNESS_VERIFIER_MODEL", default="")
HARNESS_EXECUTOR_MODEL: str = env.str("HARNESS_EXECUTOR_MODEL", default="")
STORY_LEARNING_ENABLED: bool = env.bool("STORY_LEARNING_ENABLED", default=False)
MCP_TOOL_PROFILE = environment.choice("MCP_TOOL_PROFILE", "curated", "full")
MCP_TOOL_NAME_STYLE = environment.choice("MCP_TOOL_NAME_STYLE", "dotted", "underscore")

_public, _ingest = urlsplit(DARWIN_PUBLIC_URL), urlsplit(DARWIN_INGEST_URL)
if _ingest.hostname == (_public.hostname or "127.0.0.1"):
    raise ImproperlyConfigured("DARWIN_INGEST_URL needs another host name than the dashboard's.")
DARWIN_PREVIEW_URL = environment.preview_origins(
    "DARWIN_PREVIEW_URL", apart_from=_public.hostname or "127.0.0.1"
)

SECRET_KEY = DARWIN_KEYS["session"]
DEBUG = env.bool("DARWIN_DEBUG", default=False)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", *filter(None, [_public.hostname, _ingest.hostname])]

INSTALLED_APPS = [
    "darwin_site.core",
    "darwin_site.access",
    "darwin_site.audit",
    "darwin_site.jobs",
    "darwin_site.gateway",
    "darwin_site.monitoring",
    "darwin_site.backups",
    "mutations.targets",
    "mutations.onboarding",
    "mutations.observations",
    "mutations.observations.sources",
    "mutations.observations.labels",
    "mutations.observations.retention",
    "mutations.frictions",
    "mutations.alerts",
    "mutations.portfolio",
    "mutations.delivery",
    "mutations.delivery.actions",
    "mutations.guards",
    "mutations.rehearsals",
    "mutations.experiments",
    "mutations.genome",
    "mutations.notices",
    "mutations.memory",
    "mutations.demo",
    "intake",
    "harness",
    "learning",
    "learning.stories",
    "vault",
    "vault.retrieval",
    "vault.answers",
    "vault.evaluation",
    "darwin_site.core.admin_site.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
    "axes",
]

MIDDLEWARE = [
    "darwin_site.monitoring.middleware.observe_requests",
    "mutations.delivery.remote_previews.middleware.serve_previews",
    "darwin_site.monitoring.middleware.admit_probes",
    "darwin_site.core.middleware.behind_trusted_proxies",
    "django.middleware.security.SecurityMiddleware",
    "darwin_site.core.middleware.content_security_policy",
    "darwin_site.core.middleware.keep_the_dashboard_on_its_host",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "darwin_site.core.time_zones.in_the_readers_zone",
    "darwin_site.core.idempotency.KeepAnswers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "darwin_site.core.middleware.LimitUploads",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "darwin_site.core.error_pages.RefuseUnstorableText",
    "darwin_site.core.idempotency.AnswerRepeats",
    "darwin_site.access.middleware.AccessMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "darwin_site.urls"
WSGI_APPLICATION = "darwin_site.wsgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "darwin_site.core.components",
                "mutations.observations.templatetags.versions",
            ],
            "libraries": {"panels": "mutations.panels"},
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "darwin_site.core.forms.Renderer"

# An uploaded folder is one file and one field for each document.
DATA_UPLOAD_MAX_NUMBER_FILES = 1_000
DATA_UPLOAD_MAX_NUMBER_FIELDS = 1_100

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True

if _database := environment.database("DATABASE_URL"):
    # Without these, a server that has vanished holds a request for minutes.
    _patience = {"connect_timeout": 10, "keepalives_idle": 20, "keepalives_interval": 5}
    _database["OPTIONS"] = _patience | _database.get("OPTIONS", {})
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DARWIN_HOME / "darwin.sqlite3",
        "OPTIONS": {
            # Taking the write lock up front makes writers queue instead of failing halfway.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }
# On SQLite too: closing the last connection writes its whole log back, after every request.
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "access.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By name and address together, so that nobody can lock a colleague out from somewhere else.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_HANDLER = "darwin_site.access.throttling.Handler"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_CLIENT_IP_CALLABLE = "darwin_site.access.throttling.client_of"
AXES_LOCKOUT_CALLABLE = "darwin_site.access.views.locked_out"
AXES_USERNAME_FORM_FIELD = "username"
AXES_DISABLE_ACCESS_LOG = True  # sign-ins are in the audit log
AXES_ENABLE_ADMIN = AXES_VERBOSE = False
LOGIN_URL = "access:login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "access:login"

# Cookies ignore ports, so Darwin's must not share a name with another local application's.
SESSION_COOKIE_NAME = "darwin_session"
CSRF_COOKIE_NAME = "darwin_csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "darwin_site.core.error_pages.csrf_failure"
CSRF_TRUSTED_ORIGINS = [DARWIN_PUBLIC_URL] if DARWIN_PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

if DARWIN_TRUSTED_PROXIES:  # the header is dropped from everybody else's requests
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
SECURE_SSL_REDIRECT = (
    bool(DARWIN_TRUSTED_PROXIES) and _public.scheme == "https" and _ingest.scheme != "http"
)
SECURE_REDIRECT_EXEMPT = [r"^healthz(/all)?$", r"^metrics$"]  # monitors ask the process itself
SECURE_HSTS_SECONDS = 31_536_000 if SECURE_SSL_REDIRECT else 0
# Subdomains and browsers' preload lists are for the owner of the domain to decide, at the proxy.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

_mail_server = environment.mail_server("EMAIL_URL")
vars().update(_mail_server)
DARWIN_SENDS_EMAIL = bool(_mail_server)
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = (
    environment.sender("DARWIN_EMAIL_FROM") or f"Darwin <darwin@{_public.hostname or 'localhost'}>"
)

TIME_ZONE = "UTC"
USE_I18N = False
FORMAT_MODULE_PATH = "darwin_site.formats"

REDIS_URL = environment.redis("REDIS_URL")
if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_USE_SSL = environment.redis_tls(REDIS_URL)
    # Without these, a server that hangs holds every request that reaches for it, for good.
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {
        "socket_connect_timeout": 3,
        "socket_timeout": 3,
        "socket_keepalive": True,
        "max_retries": 0,  # of a sender, since the sweep sends again
    }
else:
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "darwin_site.jobs.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(DARWIN_HOME / "broker"),
        "data_folder_out": str(DARWIN_HOME / "broker"),
        "polling_interval": 0.2,
    }
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_DEFAULT_QUEUE = "short"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True  # none is; unset, Celery warns
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1 if REDIS_URL else 4

LOGGING = logs.configuration(DARWIN_KEYS.values())
