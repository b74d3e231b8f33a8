"""A PDF's text is what a viewer shows, in reading order."""

import io

import pypdfium2
import pytest
from bidi import get_display

from conversations.files import extract, pdf_order, storage
from conversations.models import File
from tests.samples import sample
from tests.support.documents import Drawn, pdf, scan

pytestmark = pytest.mark.any_database

HEBREW_PAGE = """\
כמות מחיר
3 50
12 -350.50
USB cable 7
היתרה היא -350.50 שקלים, וההנחה 15%.
Docker Compose רץ על Ubuntu Server.
הקוד (בגרסה 2) קורא ל-main() פעם אחת.
שָׁלוֹם עוֹלָם
An English sentence with no Hebrew, 1 of 2.
טלפון: 03-1234567, בתאריך 04/03/2026.
יתרה לתשלום: -120.25"""
ENGLISH_PAGE = """\
City Name Price
Haifa חיפה 5
7 תל אביב יפו 9
The word שלום means peace.
זו שורה שלמה בעברית, מספר 4."""


def saved(document):
    data = io.BytesIO()
    document.save(data)
    return data.getvalue()


def test_tables_numbers_and_columns_that_chromium_printed_are_in_order(read_file):
    text, _described = read_file(sample("invoice.pdf"))
    assert HEBREW_PAGE in text
    assert ENGLISH_PAGE in text
    assert "ומסתיים בשורה שלישית\nהטור השמאלי בא אחריו" in text


def test_a_table_that_libreoffice_saved_is_in_order(read_file):
    text, _described = read_file(sample("spec.pdf"))
    assert "השרת רץ על Python 3.11 (בלי Docker), ועולה בתוך 20 שניות.\nכמות מחיר\n3 50" in text


@pytest.mark.parametrize(
    "line",
    [
        "סעיף 5(א)(2) לחוק",
        "זה (ראה (א)) נכון",
        "זה (ראה ערך() כאן) נכון",
        "שטח של 3½ דונם או 10³ מ²",
    ],
)
def test_brackets_that_meet_and_small_figures_are_kept(line):
    assert pdf_order.in_reading_order(get_display(line), is_from_right=True) == line


def test_a_page_that_is_stored_on_its_side_is_in_order(read_file):
    turned = pypdfium2.PdfDocument.new()
    drawn = pypdfium2.PdfDocument(sample("invoice.pdf")).page_as_xobject(0, turned).as_pageobject()
    drawn.transform(pypdfium2.PdfMatrix().rotate(90, ccw=True).translate(792, 0))
    page = turned.new_page(792, 612)
    page.insert_obj(drawn)
    page.gen_content()
    page.set_rotation(90)
    assert "כמות מחיר\n3 50\n12 -350.50" in read_file(saved(turned))[0]


def test_filled_in_fields_and_comments_are_read_where_they_are(read_file):
    text, _described = read_file(sample("form.pdf"))
    assert text.splitlines()[1:] == [
        "Tenant: Dana Levi",
        "City: תל אביב",
        "Has pets: [x]",
        "Signed in Haifa. [comment: Check with Dana]",
    ]


def test_hebrew_in_an_old_font_is_read_as_hebrew(read_file):
    sentence = "הדירה מושכרת לשנה אחת"
    drawn = "".join(f"\\{byte:03o}" for byte in sentence[::-1].encode("cp1255"))
    data = pdf(drawn).replace(b"/Helvetica", b"/Helvetica/Encoding/WinAnsiEncoding")
    assert sentence in read_file(data)[0]


def test_a_page_whose_font_names_no_letters_is_a_picture(read_file):
    font = b"/Type0/Encoding/Identity-H/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/X>>]"
    text, described = read_file(pdf("\\000\\044\\000\\045" * 20).replace(b"/Type1", font))
    assert text == ""
    assert described.unread_pages == [1]


@pytest.mark.parametrize(("width", "omissions"), [(3_000, ["pictures"]), (100, [])])
def test_a_figure_on_a_page_of_text_is_named_and_a_logo_is_not(read_file, width, omissions):
    page = Drawn(scan(width=width, height=400).operators, "The rent is 4200. " * 20)
    assert read_file(pdf(page))[1].omissions == omissions


def test_a_file_inside_a_pdf_is_named(read_file):
    document = pypdfium2.PdfDocument(pdf("See the annex"))
    document.new_attachment("annex.txt").set_data(b"The annex")
    assert read_file(saved(document))[1].omissions == ["embedded_files"]


def test_a_pdf_that_an_earlier_release_read_is_read_again_when_uploaded_again(api, chat, provider):
    api.attach("old.pdf", sample("spec.pdf"))
    stored = File.objects.owned_by(api.user.id)
    stored.update(omissions=None)
    storage.path_of(api.user.id, stored.get().digest, extract.TEXT_SUFFIX).write_text("50 3")
    chat.say("Read", attachments=[api.attach("spec.pdf", sample("spec.pdf"))])
    assert "כמות מחיר\n3 50" in provider.last.text
    assert len(api.search("permitting", role="user")) == 1
