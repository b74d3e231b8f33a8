"""One real server and one scripted provider serve most tests, each test as a new user.

The tests' own process opens that server's database, so nothing is rolled back between tests.
"""

import gc
import os
import signal
import sqlite3
import uuid
from contextlib import closing

import pytest
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.core.management import call_command
from django.db import transaction
from filelock import FileLock
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from conversations.models import (
    ApiToken,
    Conversation,
    ModelRecord,
    Passage,
    Provider,
    ToolServer,
    WebAccess,
)
from conversations.providers import embeddings
from conversations.providers.encoder import files as encoder_files
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.tools import mcp_client, mcp_tools
from memory.models import Note
from tests.support import encoder, tool_server
from tests.support.clients import PROTOCOLS, Api
from tests.support.exports import as_bytes, import_path
from tests.support.model_hub import SMALL_MODEL, cached_model
from tests.support.provider import ScriptedProvider
from tests.support.server import TEST_SETTINGS, Server, eventually, run
from tests.support.website import Website

# A shell ignores it in what it runs in the background, and our subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a worker often waits for its server."""
    return min((os.cpu_count() or 1) + 1, 8)


def _is_left_out(item):
    if not settings.POSTGRES:
        return item.get_closest_marker("postgresql_only")
    # One protocol shows what the database does with any of them.
    model = item.callspec.params.get("model") if hasattr(item, "callspec") else None
    return model in PROTOCOLS[1:] or any(
        map(item.get_closest_marker, ["sqlite_only", "any_database"])
    )


def pytest_collection_modifyitems(config, items):
    left_out = list(filter(_is_left_out, items))
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


def pytest_collection_finish():
    # What has been imported stays, so garbage collections need not scan it.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped in CI: {call.excinfo}"
    return report


def _copy_sqlite(source_path, target_path):
    with (
        closing(sqlite3.connect(source_path)) as source,
        closing(sqlite3.connect(target_path)) as target,
    ):
        source.backup(target)


@pytest.fixture(scope="session")
def _empty_sqlite(tmp_path_factory):
    """The path of a newly migrated database, which `database` makes once for all the workers."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    return folder / "empty.sqlite3"


@pytest.fixture(scope="session")
def database(django_db_blocker, _empty_sqlite):
    with django_db_blocker.unblock():
        if settings.POSTGRES:
            call_command("migrate", verbosity=0)
        else:
            own_path = settings.DATABASES["default"]["NAME"]
            with FileLock(_empty_sqlite.with_suffix(".lock")):
                if _empty_sqlite.exists():
                    _copy_sqlite(_empty_sqlite, own_path)
                else:
                    call_command("migrate", verbosity=0)
                    _copy_sqlite(own_path, _empty_sqlite)
        yield


@pytest.fixture(scope="session")
def _provider():
    with closing(ScriptedProvider()) as provider:
        yield provider


@pytest.fixture
def provider(_provider):
    _provider.reset()
    yield _provider
    assert [complaint for complaint, _body in _provider.rejected] == []


@pytest.fixture(scope="session")
def _website():
    with closing(Website()) as website:
        yield website


@pytest.fixture
def website(_website, database):
    """A site on loopback that the shared server is allowed to fetch from."""
    _website.reset()
    yield _website
    WebAccess.objects.all().delete()


@pytest.fixture(scope="session")
def _server(database, _provider, _website):
    User.objects.create_user("first")
    environment = _provider.environment | TEST_SETTINGS | {"CHATSITE_FETCH_ALLOW": _website.host}
    server = Server(settings.DATA_DIR, environment, forked=True).start()
    yield server
    server.stop()


@pytest.fixture
def server(_server, provider):
    logged_before = len(_server.output)
    yield _server
    # Work left in the background must not reach the provider during the next test.
    provider.release_all()
    running = Conversation.objects.filter(turns__status="running")
    for conversation_id, owner_id in set(running.values_list("id", "owner_id")):
        with Api(_server, ApiToken.issue(owner_id, "tidying")) as api:
            api.post(f"/conversations/{conversation_id}/stop")
    eventually(lambda: not Conversation.objects.exclude(compacting_until=None).exists())
    with transaction.atomic():
        # The lock keeps the server from adding a title or a summary meanwhile.
        locked_ids = list(Conversation.objects.select_for_update().values_list("id", flat=True))
        Conversation.objects.filter(id__in=locked_ids).delete()
    Provider.objects.all().delete()
    ModelRecord.objects.all().delete()
    assert "Traceback" not in _server.output[logged_before:]


@pytest.fixture
def new_user(database):
    def new_user(**fields):
        user = User.objects.create_user(f"user-{uuid.uuid4().hex[:8]}", **fields)
        # This is what logging in stores. `force_login` takes several times as long to do it.
        session = SessionStore()
        session[auth.SESSION_KEY] = str(user.id)
        session[auth.BACKEND_SESSION_KEY] = "django.contrib.auth.backends.ModelBackend"
        session[auth.HASH_SESSION_KEY] = user.get_session_auth_hash()
        session.create()
        user.session = session.session_key
        return user

    return new_user


@pytest.fixture
def api_for(server):
    return lambda user: Api(server, ApiToken.issue(user.id, "test"), user)


@pytest.fixture
def api(api_for, new_user):
    with api_for(new_user()) as api:
        yield api


@pytest.fixture
def stranger(api_for, new_user):
    """A superuser, to whom other people's conversations are as closed as to anyone."""
    with api_for(new_user(is_superuser=True, is_staff=True)) as api:
        yield api


@pytest.fixture
def chat(api):
    return api.chat()


@pytest.fixture
def fresh_server(tmp_path, provider):
    """A server that has not been started, on an empty data folder."""
    server = Server(tmp_path / "data", provider.environment | TEST_SETTINGS, forked=True)
    if settings.POSTGRES:
        server.environment |= {"DATABASE_URL": settings.POSTGRES.new_database(), "REDIS_URL": ""}
    yield server
    server.stop()


@pytest.fixture
def migrated_server(fresh_server, database, _empty_sqlite):
    """A `fresh_server` that is spared migrating its SQLite database. It still has no account."""
    if not settings.POSTGRES:
        _copy_sqlite(_empty_sqlite, fresh_server.data_dir / "chatsite.sqlite3")
    return fresh_server


@pytest.fixture
def own_api(fresh_server, new_user):
    """Starts a server that the test may kill or configure, and returns a client of it."""

    def start(*, admin=False, **environment):
        user = new_user(is_staff=admin, is_superuser=admin)
        token = ApiToken.issue(user.id, "test")
        # Copying the shared database is quicker than migrating a new one.
        if settings.POSTGRES:
            settings.POSTGRES.copy_into(fresh_server.environment["DATABASE_URL"])
        else:
            shared_path = settings.DATABASES["default"]["NAME"]
            _copy_sqlite(shared_path, fresh_server.data_dir / "chatsite.sqlite3")
        (fresh_server.data_dir / "secret-key").write_text(settings.SECRET_KEY)
        fresh_server.environment.update(environment)
        return Api(fresh_server.start(), token, user)

    return start


@pytest.fixture
def bring(api, tmp_path):
    """Imports JSON or bytes, by default for the user of `api`, and returns the report."""

    def bring(content, name="export", user=None):
        (tmp_path / name).write_bytes(as_bytes(content))
        return import_path(user or api.user, tmp_path / name)

    return bring


@pytest.fixture(scope="session")
def _workshop(database):
    # Over HTTP, one process serves every test. As a command, it would be started for each user.
    with tool_server.over_http() as url:
        server = ToolServer.objects.create(name="shop", url=url)
        mcp_tools.store_tools(server, run(mcp_client.list_tools(server)))
        server.tools.exclude(name="append").update(safe=True)
        yield server


@pytest.fixture
def workshop(_workshop):
    """An MCP server named shop. Only its `append` needs approval."""
    yield _workshop
    _workshop.save()


@pytest.fixture(scope="session")
def model_folder():
    try:
        return cached_model(SMALL_MODEL)
    except Exception as error:
        pytest.skip(f"The model hub cannot be reached: {type(error).__name__}")


@pytest.fixture(scope="session")
def _encoder_files():
    if not encoder_files.is_supported():
        pytest.skip("CTranslate2 has no wheel for this platform")
    try:
        encoder.install()
    except EncoderError as error:
        if error.problem != Problem.DOWNLOAD:
            raise
        pytest.skip(f"The model hub cannot be reached: {error.detail}")


@pytest.fixture
def by_meaning(_encoder_files, database):
    """The environment of a server with the real embedding model: `own_api(**by_meaning)`."""
    # The model would otherwise spend up to a minute on the files and notes of earlier tests.
    Passage.objects.update(embedded=True)
    Note.objects.all().delete()
    return {"CHATSITE_EMBEDDING_MODEL": encoder.BUILTIN_ENCODER}


@pytest.fixture
def builtin_encoder(by_meaning, database, settings):
    """Chooses the real embedding model in the test's own process, and returns its spec."""
    settings.CHATSITE_EMBEDDING_MODEL = encoder.BUILTIN_ENCODER
    run(embeddings.prepare())
    return run(embeddings.ready_model())
