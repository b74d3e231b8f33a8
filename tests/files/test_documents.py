"""Documents that real programs saved reach the model as text, and what is left out is said."""

import io
import re
import zipfile

import pytest

from conversations.files import extract, info, isolated
from conversations.files.info import Fault, UnreadableFile
from tests.samples import sample
from tests.support.exports import zipped

pytestmark = pytest.mark.any_database

SENTENCE = "השרת רץ על Python 3.11 (בלי Docker), ועולה בתוך 20 שניות."
TABLE = "| כמות | מחיר |\n| --- | --- |\n| 3 | 50 |"
SHEETS = ["## מכירות", "| שולחן | 3 | -350.5 | 2026-03-04 |", "| Total | 10 |", "| okapi | 41 |"]
SPEC = ["מפרט המערכת", SENTENCE, TABLE, "Delivery", "The okapi ships", "Weather permitting."]
SLIDES = ["[slide 1]", "## תוכנית הרבעון", "Mention the budget", "[slide 2]", "[slide 3, hidden]"]
DOCUMENTS = {
    "spec.docx": (SPEC, {"comments", "pictures", "headers"}),
    "spec.odt": (SPEC, {"comments", "pictures", "headers"}),
    "spec.rtf": (SPEC, {"comments", "pictures", "headers"}),
    "spec.epub": (SPEC, {"pictures"}),
    "spec.doc": (SPEC, {"unchecked"}),
    "sales.xlsx": (SHEETS, {"comments", "hidden_sheets", "hidden_cells"}),
    "sales.ods": ([*SHEETS, "| Dana | 99000 |"], {"comments"}),
    "sales.xls": (SHEETS, {"unchecked"}),
    "plan.pptx": (SLIDES, {"pictures"}),
    "plan.odp": (SLIDES, {"pictures"}),
}


def edited(name, change):
    """A zipped sample, after `change` has edited the dict of its parts."""
    with zipfile.ZipFile(io.BytesIO(sample(name))) as original:
        parts = {part: original.read(part) for part in original.namelist()}
    change(parts)
    return zipped(parts)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_is_read_in_order_and_names_what_it_leaves_out(read_file, name):
    pieces, omissions = DOCUMENTS[name]
    text, described = read_file(sample(name))
    positions = [text.index(piece) for piece in pieces]
    assert positions == sorted(positions)
    assert set(described.omissions) == omissions
    assert "Check with Dana" not in text


@pytest.mark.parametrize("name", ["spec.docx", "spec.odt", "spec.rtf"])
def test_a_power_keeps_its_meaning_and_deleted_text_stays_deleted(read_file, name):
    assert "ships 10^6 crates in March." in read_file(sample(name))[0]


def test_what_is_left_out_is_a_shortfall_and_the_model_is_told(api, chat, provider):
    uploaded = api.upload("מכירות.xlsx", sample("sales.xlsx")).json()
    assert uploaded["omissions"] == ["comments", "hidden_sheets", "hidden_cells"]
    [shortfall] = chat.say("Add it up", attachments=[uploaded["id"]])[-1]["shortfalls"]
    assert shortfall["kind"] == "file"
    assert "without: comments, hidden sheets, hidden or filtered rows" in shortfall["text"]
    assert "| okapi | 41 |" in provider.last.text
    assert "leaves out: comments; hidden sheets" in provider.last.text
    assert api.search("okapi")


def test_a_formula_that_was_saved_without_its_result_is_named(read_file):
    def drop_result(parts):
        sheet = "xl/worksheets/sheet1.xml"
        parts[sheet] = parts[sheet].replace(b"</f><v>10</v>", b"</f><v></v>")

    assert "formulas" in read_file(edited("sales.xlsx", drop_result))[1].omissions


@pytest.mark.parametrize("has_title", [False, True])
def test_a_long_sheet_is_counted_in_rows(api, provider, has_title):
    def lengthen(parts):
        rows = "".join(
            f'<row r="{n}"><c r="A{n}"><v>{n}</v></c><c r="B{n}"><v>7</v></c></row>'
            for n in range(5, 3_003)
        )
        sheet = "xl/worksheets/sheet1.xml"
        parts[sheet] = parts[sheet].replace(b"</sheetData>", f"{rows}</sheetData>".encode())
        if has_title:
            title = b'<row><c t="inlineStr"><is><t>Sales report</t></is></c></row>'
            unnumbered = re.sub(rb' r="[A-Z]*\d+"', b"", parts[sheet])
            parts[sheet] = unnumbered.replace(b"<sheetData>", b"<sheetData>" + title)
        book = parts["xl/workbook.xml"]
        parts["xl/workbook.xml"] = book.replace(
            b'state="visible" r:id="rId3"', b'state="hidden" r:id="rId3"'
        )

    file = api.attach("sales.xlsx", edited("sales.xlsx", lengthen))
    done = api.chat(context_tokens=4_000).say("Sum", attachments=[file])[-1]
    assert "of the 3,000 rows of sales.xlsx" in done["shortfalls"][0]["text"]


REFUSED = {
    "a password": (lambda: sample("locked.docx"), Fault.LOCKED),
    "cut short": (lambda: sample("spec.docx")[:3_000], Fault.BROKEN),
    "an ordinary zip": (lambda: zipped({"notes.txt": b"Hello"}), Fault.UNKNOWN),
    "no text": (lambda: rb"{\rtf1\ansi }", Fault.NO_TEXT),
}


@pytest.mark.parametrize(("make", "fault"), REFUSED.values(), ids=REFUSED)
def test_a_document_that_cannot_be_read_is_refused_for_its_cause(read_file, make, fault):
    with pytest.raises(UnreadableFile) as refused:
        read_file(make())
    assert refused.value.fault == fault


def test_an_absurdly_compressed_document_is_refused_without_unpacking_it(api):
    packed = io.BytesIO(sample("spec.docx"))
    with zipfile.ZipFile(packed, "a") as document:
        document.writestr("word/more.xml", " ")
        document.getinfo("word/more.xml").file_size = info.MAX_UNPACKED_BYTES
    refused = api.upload("spec.docx", packed.getvalue())
    assert refused.status_code == 422
    assert "too large once it is unpacked: over 300 MB" in refused.json()["detail"]


def test_a_reader_that_takes_too_long_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(isolated, "_TIMEOUT_SECONDS", 0.001)
    (tmp_path / "file").write_bytes(sample("spec.docx"))
    with pytest.raises(UnreadableFile) as refused:
        isolated.read(tmp_path / "file")
    assert refused.value.fault == Fault.TOO_COSTLY
    assert not (tmp_path / "file").with_suffix(extract.TEXT_SUFFIX).exists()


def test_a_shape_that_needs_a_newer_powerpoint_is_read(read_file):
    shape = (
        b'<AlternateContent xmlns="http://schemas.openxmlformats.org/markup-compatibility/2006">'
        b'<Choice xmlns:a14="http://schemas.microsoft.com/office/drawing/2010/main" Requires="a14">'
        b"<p:sp><p:txBody><a:p><a:r><a:t>The growth is</a:t></a:r></a:p></p:txBody></p:sp>"
        b"</Choice><Fallback/></AlternateContent></p:spTree>"
    )

    def add_shape(parts):
        name = "ppt/slides/slide1.xml"
        parts[name] = parts[name].replace(b"</p:spTree>", shape)

    assert "The growth is" in read_file(edited("plan.pptx", add_shape))[0]


@pytest.mark.parametrize("name", ["plan.pptx", "plan.odp"])
def test_a_part_in_an_unknown_encoding_is_called_damaged(read_file, name):
    with zipfile.ZipFile(io.BytesIO(sample(name))) as original:
        parts = {part: original.read(part) for part in original.namelist()}
    for part in ("content.xml", "ppt/presentation.xml"):
        if part in parts:
            parts[part] = parts[part].replace(b"UTF-8", b"UTF-99", 1)
    with pytest.raises(UnreadableFile) as refusal:
        read_file(zipped(parts))
    assert refusal.value.fault == Fault.BROKEN
