"""Django's settings. The ones that users set are described in docs/settings.md."""

from datetime import timedelta
from pathlib import Path

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from chatsite import data_folder, environment

# Lets `ModelAdmin[Conversation]` and the like be written as they are type-checked.
django_stubs_ext.monkeypatch()

_above_package = Path(__file__).resolve().parent.parent
CHECKOUT = _above_package if (_above_package / "manage.py").is_file() else None

_env_file = environment.text("CHATSITE_ENV_FILE") or (CHECKOUT or Path.cwd()) / ".env"
environment.load_env_file(Path(_env_file))

DATA_DIR = data_folder.prepare(environment.text("CHATSITE_DATA_DIR"), CHECKOUT)
CHATSITE_MODEL = environment.text("CHATSITE_MODEL")
CHATSITE_SUMMARY_MODEL = environment.text("CHATSITE_SUMMARY_MODEL")
CHATSITE_EMBEDDING_MODEL = environment.text("CHATSITE_EMBEDDING_MODEL")
CHATSITE_CONTEXT_TOKENS = environment.whole_number("CHATSITE_CONTEXT_TOKENS", least=200)
CHATSITE_MODEL_TIMEOUT = environment.whole_number("CHATSITE_MODEL_TIMEOUT", least=1) or 300

for _name in ("DATABASE_URL", "REDIS_URL"):
    if environment.text(_name):
        raise ImproperlyConfigured(
            f"{_name} is set, but this release runs on SQLite, in one process. Unset it."
        )

DEBUG = False
SECRET_KEY = data_folder.stored_secret(DATA_DIR / "secret-key")
CHATSITE_ALLOWED_HOSTS = environment.words("CHATSITE_ALLOWED_HOSTS")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *CHATSITE_ALLOWED_HOSTS]

INSTALLED_APPS = [
    "chatsite",
    "conversations",
    "memory",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "ninja",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "chatsite.middleware.finish_responses",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "chatsite.urls"
ASGI_APPLICATION = "chatsite.asgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # An installed wheel has them inside the chatsite app.
        "DIRS": [CHECKOUT / "templates"] if CHECKOUT else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "chatsite.sqlite3",
        "CONN_MAX_AGE": 600,
        "OPTIONS": {
            # A transaction that reads and then writes cannot wait for the lock; this one can.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
            ),
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
SESSION_COOKIE_AGE = int(timedelta(days=30).total_seconds())

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"

# The longest message takes 2.4 MB when JSON escapes every character.
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 1024 * 1024

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English")]
TIME_ZONE = "UTC"
USE_TZ = True

STATIC_URL = "/static/"
# Served from where they are, and revalidated each time so that an upgrade never mixes modules.
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_USE_MANIFEST = False
SERVESTATIC_MAX_AGE = 0
SERVESTATIC_ALLOW_ALL_ORIGINS = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%F %T"},
    },
    "handlers": {"terminal": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["terminal"], "level": "WARNING"},
    "loggers": {
        "conversations": {"level": "INFO"},
        "django": {"handlers": [], "level": "WARNING"},
        # Refusals are answered to the caller, and their paths may hold the set-up secret.
        "django.request": {"level": "ERROR"},
    },
}
