"""Django settings, from the environment. docs/install.md describes each variable."""

from pathlib import Path
from typing import Any

from fleet.scrub import secrets_in, urls_in
from proofherd.config import environment, home, logs, parsing
from proofherd.web import https

_env = environment.load()

VAST_API_KEY: str = parsing.key(_env, "VAST_API_KEY")
VAST_URL: str = parsing.url(_env, "VAST_URL") or "https://console.vast.ai"
CURIO_DSN: str | None = parsing.curio_dsn(_env)
CURIO_WEB_URL: str = parsing.url(_env, "CURIO_WEB_URL")
MARKET_URL: str = parsing.url(_env, "PROOFHERD_MARKET_URL")
PUBLIC_URL: str = parsing.url(_env, "PROOFHERD_PUBLIC_URL")
CONSOLE_URL: str = parsing.url(_env, "PROOFHERD_CONSOLE_URL")  # Unset, browsers use PUBLIC_URL too.
MODEL: str = _env.get("PROOFHERD_MODEL", "")
MODEL_KEY: str = parsing.key(_env, "PROOFHERD_MODEL_KEY")
MODEL_URL: str = parsing.url(_env, "PROOFHERD_MODEL_URL")
MODEL_WINDOW: int = parsing.whole(_env, "PROOFHERD_MODEL_WINDOW", "tokens", 4096, 10**8) or 0
# A call must end within the cycle's lease of 5 minutes.
MODEL_TIMEOUT: int = parsing.whole(_env, "PROOFHERD_MODEL_TIMEOUT", "seconds", 1, 280) or 120
WORKER_ENV: dict[str, str] = parsing.worker_env(_env)
NODE_ENV: dict[str, str] = parsing.worker_env(_env, parsing.NODE_PREFIX)
MAX_NODES: int = parsing.whole(_env, "PROOFHERD_MAX_NODES", "nodes", 1, 1000) or 20
IMAGE_LOGIN: str = parsing.line(_env, "PROOFHERD_IMAGE_LOGIN")
NOTIFY: list[str] = urls_in(_env.get("PROOFHERD_NOTIFY", ""))
PING_URL: str = parsing.url(_env, "PROOFHERD_PING_URL") and _env["PROOFHERD_PING_URL"]  # with any closing slash
REDIS_URL: str = parsing.redis_url(_env)

CYCLE_WORKER_RUNS: bool = False  # `serve` sets it in its web server
CELERY_APP: str = "proofherd.celery.app"  # through which a message wakes the agent

# The demo replaces these three.
CLOCK: Any = None
CONNECT: str = "fleet.clients.from_settings"
TICK_SPEED: float = 1

HOME: Path = environment.home()
DATABASES = {"default": parsing.database(_env, HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
_homes_key = home.prepare(HOME)
SECRET_KEY = parsing.secret_key(_env) or _homes_key
SECRETS: list[str] = secrets_in({**_env, "SECRET_KEY": SECRET_KEY})

DEBUG = False
TIME_ZONE = "UTC"
USE_TZ = True
USE_I18N = False

INSTALLED_APPS = [
    "proofherd",
    "fleet",
    "agent",
    "sim",
    "whitenoise.runserver_nostatic",
    "proofherd.web.admin_site.Config",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",  # As an app, it serves the assets of /api/docs itself.
]
MIDDLEWARE = [
    "proofherd.web.guards.content_policy",
    "proofherd.web.https.Middleware",
    "django.middleware.security.SecurityMiddleware",
    "proofherd.web.guards.body_limit",
    "proofherd.web.guards.no_nul",
    "proofherd.web.api_errors.middleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "proofherd.doctor.reach.answer_knock",
    "proofherd.web.guards.Unconfigured",
    "proofherd.web.local_time.middleware",
    "proofherd.web.turned_away.middleware",
    "agent.fresh_summary.middleware",
]
ROOT_URLCONF = "proofherd.urls"

CSRF_FAILURE_VIEW = "proofherd.web.turned_away.csrf_failure"
CSRF_TRUSTED_ORIGINS = [https.origin_of(url) for url in (CONSOLE_URL, PUBLIC_URL) if url]
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *map(https.host_of, CSRF_TRUSTED_ORIGINS)]
if _tls := [origin for origin in CSRF_TRUSTED_ORIGINS if origin.startswith("https://")]:
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _tls[0].removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_PROXY_SSL_HEADER = (https.PROTO, "https")
    SECURE_HSTS_SECONDS = 30 * 86400  # The browsers' preload list demands a year, so nobody can put the host on it.
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
# So many in so many seconds, from one caller.
RATE_LIMITS: dict[str, tuple[int, int]] = {
    "requests": (3000, 60),
    "bad tokens": (600, 60),
    "offer searches": (600, 600),
    "diagnoses": (600, 600),
    "messages": (600, 600),
    "worker requests": (300, 60),
    "log batches": (120, 60),
}

LOGIN_URL = "/login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "/login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

_templates = Path(__file__).resolve().parent.parent / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_templates / "static"]
WHITENOISE_USE_FINDERS = True  # So there is no collectstatic step.

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "scrubbed": {
            "()": logs.ScrubbingFormatter,
            "fmt": "%(asctime)s %(levelname)s %(name)s: %(message)s",
            "secrets": SECRETS,
        }
    },
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "scrubbed"},
        "database": {"()": logs.DatabaseHandler},
    },
    "root": {"handlers": ["stderr", "database"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.server": {"handlers": [], "level": "INFO", "propagate": True},
        # Any stranger can cause these, and stored they would push our own lines out.
        "django.security": {"handlers": ["stderr"], "propagate": False},
        "apprise": {"propagate": False, "level": "CRITICAL"},  # Its lines quote parts of secret URLs.
        "waitress.queue": {"level": "ERROR"},
        **{name: {"level": "INFO"} for name in (*logs.OUR_LOGGERS, "sim")},
    },
}
