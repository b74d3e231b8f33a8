"""On SQLite, the writers of one process wait for each other in a queue."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest
from django.contrib.auth.models import User
from django.db import IntegrityError, connection, transaction

from chatsite.sqlite import base

pytestmark = pytest.mark.sqlite_only


def rename(user, statements):
    connection.ensure_connection()
    connection.connection.set_trace_callback(statements.append)
    try:
        return User.objects.filter(id=user.id).update(first_name="Dana")
    finally:
        connection.close()


def test_a_writer_waits_in_the_queue_and_a_reader_does_not(new_user, monkeypatch):
    monkeypatch.setattr(base, "_MOST_SECONDS_IN_QUEUE", 60)
    user, statements = new_user(), []
    with ThreadPoolExecutor(2) as threads:
        with transaction.atomic():
            renaming = threads.submit(rename, user, statements)
            assert threads.submit(User.objects.filter(id=user.id).exists).result(20)
            wait([renaming], timeout=0.2)
            assert statements == []
        assert renaming.result(20) == 1


def test_a_writer_that_has_queued_too_long_goes_on_to_the_database(new_user, monkeypatch):
    monkeypatch.setattr(base, "_MOST_SECONDS_IN_QUEUE", 0.01)
    user = new_user()
    with base._write_lock:
        assert User.objects.filter(id=user.id).update(first_name="Dana") == 1
        assert base._write_lock.locked()


def test_a_write_that_fails_leaves_the_queue(new_user):
    taken = new_user().username
    with pytest.raises(IntegrityError):
        User.objects.create(username=taken)
    assert not base._write_lock.locked()

    with suppress(IntegrityError), transaction.atomic():
        assert base._write_lock.locked()
        User.objects.create(username=taken)
    assert not base._write_lock.locked()


def test_a_connection_that_is_closed_in_a_transaction_leaves_the_queue(database):
    with transaction.atomic():
        connection.close()
    assert not base._write_lock.locked()
