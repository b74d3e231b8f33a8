"""Removing the files that nothing uses, beside other removals, uploads and backups."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO

import pytest

from conversations.files import storage, uploads
from conversations.models import File, Passage
from conversations.search import indexer


def unused_file(user, content):
    attachment = uploads.save_upload(user.id, "a.txt", BytesIO(content))
    attachment.delete()
    return attachment.file


def is_on_disk(file):
    return storage.path_of(file.owner_id, file.digest).exists()


@contextmanager
def slow_removal(user, monkeypatch):
    """Holds a removal of the user's files where a large file's takes long: in the index."""
    has_begun, may_end = threading.Event(), threading.Event()
    remove_passages = indexer.remove

    def remove_slowly(passages):
        if not has_begun.is_set():
            has_begun.set()
            assert may_end.wait(20)
        remove_passages(passages)

    monkeypatch.setattr(indexer, "remove", remove_slowly)
    with ThreadPoolExecutor(1) as thread:
        removal = thread.submit(uploads.remove_unused, user.id)
        assert has_begun.wait(20)
        try:
            yield
        finally:
            may_end.set()
        assert removal.result()


def test_one_users_slow_removal_does_not_keep_anothers_file(new_user, monkeypatch):
    slow_user, user = new_user(), new_user()
    unused_file(slow_user, b"A large file")
    with slow_removal(slow_user, monkeypatch):
        file = unused_file(user, b"A small file")
        assert uploads.remove_unused(user.id)
        assert not is_on_disk(file)


def test_a_late_removal_leaves_a_file_that_was_uploaded_again(new_user):
    user = new_user()
    seen_as_unused = unused_file(user, b"The heron nests in May")
    uploads.remove_unused(user.id)
    attachment = uploads.save_upload(user.id, "a.txt", BytesIO(b"The heron nests in May"))
    uploads._remove(seen_as_unused)
    assert is_on_disk(attachment.file)


@pytest.mark.both_databases
def test_a_file_stays_whole_until_a_backup_has_ended(new_user):
    user = new_user()
    with storage.removal_lock():
        file = unused_file(user, b"The heron nests in May")
        assert not uploads.remove_unused(user.id)
        assert is_on_disk(file)
        assert File.objects.filter(id=file.id).exists()
    assert uploads.remove_unused(user.id)
    assert not is_on_disk(file)
    assert not File.objects.filter(id=file.id).exists()


def test_the_sweep_passes_over_a_user_whose_removal_is_under_way(new_user, monkeypatch):
    slow_user, user = new_user(), new_user()
    unused_file(slow_user, b"A large file")
    with slow_removal(slow_user, monkeypatch):
        file = unused_file(user, b"A small file")
        assert not uploads.remove_unused()
        assert not is_on_disk(file)


@pytest.mark.both_databases
def test_a_file_whose_removal_was_cut_short_is_indexed_whole_when_it_is_uploaded_again(new_user):
    user, content = new_user(), b"The heron nests in May. " * 500
    file = uploads.save_upload(user.id, "a.txt", BytesIO(content)).file
    passages = Passage.objects.filter(shelf__file=file)
    count = passages.count()
    storage.remove(user.id, file.digest)
    passages.first().delete()
    uploads.save_upload(user.id, "a.txt", BytesIO(content))
    assert passages.count() == count
