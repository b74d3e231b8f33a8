"""The settings of the tests' own process, on a fresh data folder and without the developer's keys.

With TEST_ON=postgresql, they use a PostgreSQL and a Redis that are started for this run.
"""

import atexit
import os
import shutil
import sys
import tempfile

_THEIRS = ("CHATSITE_", "GEMINI_", "GOOGLE_", "OPENAI_", "ANTHROPIC_", "OLLAMA_", "VLLM_")
for _name in list(os.environ):
    if _name.startswith(_THEIRS) or _name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[_name]

os.environ["CHATSITE_ENV_FILE"] = os.devnull
os.environ["CHATSITE_DATA_DIR"] = tempfile.mkdtemp(prefix="chatsite-tests-")
atexit.register(shutil.rmtree, os.environ["CHATSITE_DATA_DIR"], ignore_errors=True)
POSTGRES = REDIS = None
if os.environ.get("TEST_ON") == "postgresql":
    from tests.support.services import Postgres, Redis

    POSTGRES, REDIS = Postgres().start(), Redis().start()
    atexit.register(POSTGRES.remove)
    atexit.register(REDIS.stop)
    os.environ |= {"DATABASE_URL": POSTGRES.url(), "REDIS_URL": REDIS.url}
# Without cached bytecode, every process that a test starts would compile Chatsite again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The tests already keep every core busy, so a library's pool of threads would only spin.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
# Playwright's sync API runs an event loop in the thread of the tests.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from tests.server_settings import *  # noqa: E402, F403
