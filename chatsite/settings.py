"""Django's settings. docs/running.md describes the environment variables that they read."""

import gc
import os
from datetime import timedelta
from pathlib import Path

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from chatsite import config

# This lets generic types such as `ModelAdmin[Conversation]` be written at run time.
django_stubs_ext.monkeypatch()

# Collect garbage less often. Imports create many permanent objects, and scanning them at the
# default rate slows start-up.
gc.set_threshold(20_000, 20, 20)

# Subprocesses are started in this folder, so that they import the same code.
CODE_DIR = Path(__file__).resolve().parent.parent
# The root of the source checkout, or None when Chatsite is installed as a package.
CHECKOUT = CODE_DIR if (CODE_DIR / "manage.py").is_file() else None

_env_file = config.env_text("CHATSITE_ENV_FILE")
if _env_file:
    config.load_env_file(Path(_env_file))
else:
    _default_env_file = (CHECKOUT or Path.cwd()) / ".env"
    if _default_env_file.is_file():
        config.load_env_file(_default_env_file)

DATA_DIR = config.prepare_data_folder(config.env_text("CHATSITE_DATA_DIR"), CHECKOUT)
CHATSITE_MODEL = config.env_text("CHATSITE_MODEL")
CHATSITE_SUMMARY_MODEL = config.env_text("CHATSITE_SUMMARY_MODEL")
CHATSITE_EMBEDDING_MODEL = config.env_text("CHATSITE_EMBEDDING_MODEL")
CHATSITE_CONTEXT_TOKENS = config.env_int("CHATSITE_CONTEXT_TOKENS", least=200)
CHATSITE_MODEL_TIMEOUT = config.env_int("CHATSITE_MODEL_TIMEOUT", least=1) or 300
CHATSITE_LEARN_IDLE_SECONDS = config.env_int("CHATSITE_LEARN_IDLE_SECONDS", least=1) or 180

CHATSITE_PLAIN_STREAMS = config.env_bool("CHATSITE_PLAIN_STREAMS")
CHATSITE_DAILY_TOKENS = config.env_int("CHATSITE_DAILY_TOKENS", least=1)
CHATSITE_CONCURRENT_TURNS = config.env_int("CHATSITE_CONCURRENT_TURNS", least=1)
CHATSITE_STORAGE_MB = config.env_int("CHATSITE_STORAGE_MB", least=1)
CHATSITE_FETCH_ALLOW = config.env_hosts_and_ports("CHATSITE_FETCH_ALLOW")
CHATSITE_TOOL_FILES = [
    str(Path(name.strip()).expanduser().resolve())
    for name in config.env_text("CHATSITE_TOOL_FILES").split(",")
    if name.strip()
]

# Subprocesses start in another folder, so they need these paths in absolute form.
os.environ["CHATSITE_DATA_DIR"] = str(DATA_DIR)
os.environ["CHATSITE_TOOL_FILES"] = ",".join(CHATSITE_TOOL_FILES)
# Subprocesses inherit the env file's values through the environment, and must not read it again.
os.environ["CHATSITE_ENV_FILE"] = os.devnull

DEBUG = False
SECRET_KEY = config.env_text("CHATSITE_SECRET_KEY") or config.stored_secret(DATA_DIR / "secret-key")
CHATSITE_ALLOWED_HOSTS = config.env_list("CHATSITE_ALLOWED_HOSTS")
# The address that links to this site start with, when they are printed or emailed.
CHATSITE_SITE_URL = config.site_address("CHATSITE_SITE_URL")
if CHATSITE_SITE_URL:
    CHATSITE_ALLOWED_HOSTS.append(split_domain_port(CHATSITE_SITE_URL.partition("://")[2])[0])
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *CHATSITE_ALLOWED_HOSTS]
CHATSITE_PUBLIC_SHARES = config.env_bool("CHATSITE_PUBLIC_SHARES")
CHATSITE_HIDE_PRIVATE_FROM_ADMIN = config.env_bool("CHATSITE_HIDE_PRIVATE_FROM_ADMIN")

# The number of reverse proxies in front of the server. X-Forwarded headers are trusted only if
# there is at least one.
CHATSITE_PROXIES = config.env_int("CHATSITE_PROXIES", least=0) or 0
if CHATSITE_PROXIES:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
AXES_CLIENT_IP_CALLABLE = "chatsite.proxies.client_address"

if config.env_bool("CHATSITE_HTTPS"):
    if not CHATSITE_PROXIES:
        raise ImproperlyConfigured(
            "CHATSITE_HTTPS needs CHATSITE_PROXIES, since it is a proxy that speaks TLS."
        )
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = int(timedelta(days=365).total_seconds())
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "chatsite",
    "conversations",
    "memory",
    "chatsite.admin_app.ChatsiteAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    # These are installed even without single sign-on, so that every site has the same tables.
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "axes",
    "ninja",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "chatsite.middleware.finish_responses",
    "chatsite.static_files.StaticFilesMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "chatsite.middleware.follow_account",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "chatsite.urls"
ASGI_APPLICATION = "chatsite.asgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # In an installed wheel the templates are inside the chatsite app, where APP_DIRS finds
        # them.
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

DATABASES = {"default": config.database_settings(config.env_text("DATABASE_URL"), DATA_DIR)}
REDIS_URL = config.env_text("REDIS_URL")
CHANNEL_LAYERS = config.channel_layers(REDIS_URL, SECRET_KEY)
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

CSRF_FAILURE_VIEW = "chatsite.views.csrf_failure"

_mail = config.mail_server(config.env_text("CHATSITE_SMTP_URL"))
CHATSITE_SENDS_EMAIL = bool(_mail.host)
DEFAULT_FROM_EMAIL = config.env_text("CHATSITE_EMAIL_FROM")
if CHATSITE_SENDS_EMAIL and not (CHATSITE_SITE_URL and DEFAULT_FROM_EMAIL):
    raise ImproperlyConfigured("CHATSITE_SMTP_URL needs CHATSITE_SITE_URL and CHATSITE_EMAIL_FROM.")
EMAIL_HOST = _mail.host
EMAIL_PORT = _mail.port
EMAIL_HOST_USER = _mail.user
EMAIL_HOST_PASSWORD = _mail.password
EMAIL_USE_SSL = _mail.uses_ssl
EMAIL_USE_TLS = _mail.uses_starttls
EMAIL_TIMEOUT = 30

CHATSITE_OIDC_ISSUER = config.env_text("CHATSITE_OIDC_ISSUER").rstrip("/")
CHATSITE_OIDC_DOMAINS = [
    domain.lower().lstrip("@") for domain in config.env_list("CHATSITE_OIDC_DOMAINS")
]
SOCIALACCOUNT_PROVIDERS = config.sign_on_providers(CHATSITE_OIDC_ISSUER)
SOCIALACCOUNT_ADAPTER = "chatsite.accounts.single_sign_on.SignOnAdapter"
ACCOUNT_ADAPTER = "chatsite.accounts.single_sign_on.AccountAdapter"
SOCIALACCOUNT_LOGIN_ON_GET = True
ACCOUNT_EMAIL_VERIFICATION = "none"

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"

# The longest message allowed takes 2.4 MB when JSON escapes every character.
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 1024 * 1024

# The pauses between polls and retries are multiplied by this. Only the tests change it.
TIME_SCALE = 1.0

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("he", "עברית")]
# In an installed wheel the translations are inside the chatsite app, where Django finds them.
LOCALE_PATHS = [CHECKOUT / "locale"] if CHECKOUT else []
TIME_ZONE = "UTC"
USE_TZ = True

# Static files are served from the source folders, with no `collectstatic`. See `static_files.py`.
STATIC_URL = f"/static/{config.digest_of_folder(CODE_DIR / 'chatsite' / 'static')}/"
SERVESTATIC_STATIC_PREFIX = "/static/"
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
        # These libraries would repeat, with a traceback, errors that Chatsite reports in one line.
        "channels_redis": {"level": "CRITICAL"},
        "psycopg.pool": {"level": "ERROR"},
        "mcp": {"level": "CRITICAL"},
        "django": {"handlers": [], "level": "WARNING"},
        # 4xx responses are not logged: the caller sees the error, and the path may hold the set-up
        # secret.
        "django.request": {"level": "ERROR"},
    },
}
