"""An export is read however it was packed or saved, and what is no export is refused."""

import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversations.exceptions import Invalid, ServiceError, TooLarge
from conversations.transfer import archive, entries
from tests.support.exports import claude, counts, exchange, import_path, open_webui, zipped
from tests.support.server import eventually

ONE, TWO = exchange("שלום", "מה נשמע היום", "הכול טוב"), exchange("Two", 'a "[{" \\', "b")
BOTH = json.dumps([ONE, TWO], ensure_ascii=False)

PACKINGS = {
    "bom": BOTH.encode("utf-8-sig"),
    "utf-16": BOTH.encode("utf-16"),
    "utf-16 without a mark": BOTH.encode("utf-16-be"),
    "wrapped": {"user": {"tags": [{}]}, "conversations": [ONE, TWO], "more": [{"title": "x"}]},
    "lines": f"{json.dumps(ONE)}\r\n{json.dumps(TWO)}\r\n".encode(),
    "shards": zipped(
        {"Export/CONVERSATIONS-000.JSON": [ONE], "Export/b.txt": TWO, "user.json": {"id": 1}}
    ),
    "zips in a zip": zipped(
        {"a.zip": zipped({"x": [ONE]}), "b": zipped({"x": [TWO]}), "__MACOSX/._a": b"{"}
    ),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.any_database
def test_any_packing_reads_the_same(api, bring, packing):
    report = bring(PACKINGS[packing])
    assert counts(report) == (2, 0, 0)
    assert report.problems == []
    assert api.chats()["שלום"].contents() == ["מה נשמע היום", "הכול טוב"]


def test_an_unpacked_folder_is_read_too(api, tmp_path):
    zipfile.ZipFile(io.BytesIO(PACKINGS["shards"])).extractall(tmp_path)
    assert counts(import_path(api.user, tmp_path)) == (2, 0, 0)


def test_a_broken_entry_costs_only_itself_and_a_missing_shard_is_named(bring):
    without_mapping = {
        name: value for name, value in exchange("Lost", "x").items() if name != "mapping"
    }
    deep = '{"mapping": ' + "[" * 5_000 + "]" * 5_000 + "}"
    shards = [f"conversations-00{number}.json" for number in range(3)]
    export = zipped(
        {
            shards[0]: [without_mapping, {"other": 1}, ONE],
            shards[1]: f'[{{"mapping": oops}}, {deep}, {json.dumps(TWO)}]'.encode(),
            "export_manifest.json": {"logical_files": {"conversations.json": {"files": shards}}},
        }
    )
    report = bring(export)
    assert counts(report) == (2, 0, 4)
    for named in ("“Lost”", "not valid JSON", "nested more than 200", "conversations-002.json"):
        assert named in report.as_text()
    assert counts(bring(export)) == (0, 0, 6)


def test_a_file_that_ends_early_gives_what_it_holds_and_says_so(bring):
    report = bring(BOTH.encode()[:-40])
    assert counts(report) == (1, 0, 1)
    assert report.incomplete is True
    assert "ends in the middle" in report.as_text()


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (
            {"files": [{"filename": "conversations-000.zip", "url": "x"}]},
            "Download conversations-000.zip",
        ),
        ({"logical_files": {"conversations.json": {}}}, "the whole zip"),
        ([{"uuid": "1", "full_name": "A user"}], "conversations.json"),
        (b"<html>chat</html>", "conversations.json"),
        (b"", "No conversations"),
        (PACKINGS["shards"][:-30], "damaged or incomplete"),
    ],
    ids=range(6),
)
@pytest.mark.any_database
def test_a_wrong_file_is_told_which_is_the_right_one(bring, content, advice):
    with pytest.raises(Invalid, match=advice):
        bring(content)


def test_each_limit_refuses_before_anything_is_stored(api, bring, monkeypatch):
    nested = zipped({"x": [ONE]})
    for _ in range(archive.MAX_ZIP_DEPTH):
        nested = zipped({"inner.zip": nested})
    monkeypatch.setattr(archive, "MAX_FILES", 10)
    monkeypatch.setattr(archive, "MAX_BYTES", 2**21)
    monkeypatch.setattr(archive, "_SUSPECT_SIZE", 2**19)
    for export, complaint in (
        (nested, "zips in zips"),
        (zipped({str(number): [ONE] for number in range(11)}), "over 10 files"),
        (zipped({"a": [ONE], "b": b" " * 2**22}), "Unpacked, it is over"),
        (zipped({"b": b" " * 2**20}), "times its size"),
    ):
        with pytest.raises(TooLarge, match=complaint):
            bring(export)
    assert api.chats() == {}


def test_an_entry_that_is_too_long_is_passed_over(bring, monkeypatch):
    monkeypatch.setattr(entries, "_CHUNK", 500)
    monkeypatch.setattr(entries, "MAX_ENTRY_LENGTH", 2_000)
    assert counts(bring([exchange("Huge", "x" * 5_000), ONE])) == (1, 0, 1)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('a"\\[]{}\x00\ud800-1 '),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"]'), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(st.text('a"}'), JSON)), st.integers(1, 9))
@pytest.mark.any_database
def test_entries_are_what_json_reads_wherever_the_chunks_fall(listed, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entries, "_CHUNK", chunk)
        assert repr(list(entries.entries_of(io.StringIO(json.dumps(listed))))) == repr(listed)


def places_in(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


def test_whatever_a_field_holds_the_next_entry_is_imported(api, bring, new_user):
    chat = api.chat()
    chat.say("Ours")
    reply = {
        "sender": "assistant",
        "content": [{"type": "tool_result", "content": [{"text": "a"}]}],
    }
    messages = {
        "a": {"role": "user", "content": "q", "files": [{"url": "data:,a"}], "timestamp": 1}
    }
    samples = [
        ONE,
        claude("C", {"sender": "human", "text": "q"}, reply),
        open_webui("O", messages, "a"),
    ]
    samples.append(chat.get("/export", format="json"))

    @settings(max_examples=60)
    @given(st.sampled_from(samples), st.randoms(), JSON)
    def check(sample, chance, value):
        entry = json.loads(json.dumps(sample))
        holder, key = chance.choice(places_in(entry))
        holder[key] = value
        try:
            report = bring([entry, TWO], user=new_user())
        except ServiceError as error:
            pytest.fail(str(error))
        assert report.imported + report.skipped == 2 > report.skipped

    check()


def test_an_upload_in_pieces_is_imported_in_the_background(api, stranger):
    data = PACKINGS["shards"]
    job = api.post("/imports", json={"name": "../mine.zip", "size": len(data)}).json()
    path = f"/imports/{job['id']}"

    def put(start, end, client=api):
        return client.put(f"{path}/bytes", params={"offset": start}, content=data[start:end])

    assert [put(0, 99, stranger).status_code, put(50, 99).status_code] == [404, 409]
    assert [put(0, 99).json()["done"], put(0, 99).json()["done"]] == [99, 99]
    assert put(99, None).json()["state"] == "queued"
    done = eventually(lambda: (now := api.get(path).json())["state"] == "done" and now, 60)
    assert done["name"] == "mine.zip"
    assert done["result"]["imported"] == 2
    assert done["done"] == done["total"]
    assert len(api.chats()) == 2
    eventually(lambda: not list(api.server.data_dir.glob("incoming/import-*")))


def test_the_report_names_the_code_page_of_an_export_that_is_not_unicode(api, bring):
    [problem] = bring(BOTH.encode("cp1255")).problems
    assert "read as Windows-1255" in problem
    assert api.chats()["שלום"].contents() == ["מה נשמע היום", "הכול טוב"]
