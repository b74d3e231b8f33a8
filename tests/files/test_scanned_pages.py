"""Which pages of a PDF are pictures, whose content a model that is sent text would miss."""

import pypdfium2
import pytest

from conversations.files import extract, older_pdfs, uploads
from conversations.models import File
from tests.support.documents import Drawn, pdf, scan
from tests.support.server import run

MIXED = pdf("The cover", scan(), "", scan("Page 4"))
PAGES = {
    "typed": ("The rent is 4200", False),
    "blank": ("", False),
    "blank with a border": (Drawn("10 10 500 500 re S"), False),
    "a scan": (scan(), True),
    "a scan with a stamp": (scan("Scanned with CamScanner - 3"), True),
    "a title and a logo": (scan("Annual report", 100, 100), False),
    "text over a background": (scan("The rent is 4200. " * 20), False),
    "a scan with recognised text": (Drawn(f"{scan().operators} 3 Tr", "Signed"), False),
    "letters drawn as outlines": (Drawn("1 1 m 5 9 l 9 1 l f " * 100), True),
}


def unread_pages(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return extract.read(tmp_path / "file").unread_pages


@pytest.mark.parametrize(("page", "is_unread"), PAGES.values(), ids=PAGES)
def test_only_a_page_that_is_a_picture_is_unread(tmp_path, page, is_unread):
    assert unread_pages(tmp_path, pdf("The cover", page)) == ([2] if is_unread else [])


@pytest.mark.parametrize(("scale", "unread"), [(1, [1]), (0.1, [])])
def test_an_image_inside_a_form_is_measured_as_it_is_drawn(tmp_path, scale, unread):
    stamped = pypdfium2.PdfDocument.new()
    form = pypdfium2.PdfDocument(pdf(scan("7"))).page_as_xobject(0, stamped).as_pageobject()
    form.transform(pypdfium2.PdfMatrix().scale(scale, scale))
    page = stamped.new_page(9000, 800)
    page.insert_obj(form)
    page.gen_content()
    stamped.save(tmp_path / "stamped")
    assert extract.read(tmp_path / "stamped").unread_pages == unread


def test_an_upload_lists_its_unread_pages_and_an_older_pdf_gets_them_too(api):
    assert api.upload("lease.pdf", MIXED).json()["unread_pages"] == [2, 4]
    stored = File.objects.owned_by(api.user.id)
    stored.update(unread_pages=None, pages_checked=False)
    older_pdfs.estimate_from_text(stored.get())
    assert stored.get().unread_pages == [2, 3]
    run(older_pdfs.check_all())
    assert stored.get().unread_pages == [2, 4]
    stored.update(unread_pages=None, pages_checked=False)
    assert api.upload("again.pdf", MIXED).json()["unread_pages"] == [2, 4]


def test_a_pdf_that_was_imported_as_text_keeps_its_unread_pages(api):
    text = "[page 1]\nThe cover\n\n[page 3]\nThe end"
    assert uploads.save_text(api.user.id, "lease.pdf", text).as_value().unread_pages == (2,)
    stored = File.objects.owned_by(api.user.id)
    stored.update(pages=0, unread_pages=None, pages_checked=False)
    run(older_pdfs.check_all())
    assert stored.values_list("pages", "unread_pages").get() == (3, [2])
