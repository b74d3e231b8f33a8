"""Which pages of a PDF are pictures, whose content a model that is sent text would miss."""

import io

import pypdfium2
import pytest
from PIL import Image

from conversations.files import extract, older_pdfs, uploads
from conversations.models import ChatModel, File, Provider, Turn
from tests.support.clients import PROTOCOLS
from tests.support.documents import Drawn, pdf, scan
from tests.support.server import eventually, run

pytestmark = pytest.mark.any_database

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


@pytest.fixture
def seeing_model():
    """A model that takes images, and not PDFs."""
    server = Provider.objects.create(kind="local", prefix="local")
    ChatModel.objects.create(provider=server, name="small", sees_images=True)


def test_scanned_pages_go_as_images_to_a_model_that_can_see(api, chat, provider, seeing_model):
    done = chat.say("Read", attachments=[api.attach("lease.pdf", MIXED)])[-1]
    assert done["shortfalls"] == []
    chat.say("And the rent?")
    assert "The cover" in provider.last.text
    assert "follow as images, in order: 2, 4." in provider.last.text
    assert [Image.open(io.BytesIO(file.data)).width for file in provider.last.files] == [1_600] * 2
    assert "in order: 2, 4." in str(chat.get(f"/turns/{done['turn_id']}/context"))

    api.delete(chat.path).raise_for_status()
    eventually(lambda: not list(api.server.data_dir.glob(f"files/{api.user.id}/*")))


def test_scans_that_do_not_fit_are_a_shortfall_with_a_budget_that_sends_them(
    api, provider, seeing_model
):
    chat = api.plain_chat(context_tokens=6_000)
    done = chat.say("Read", attachments=[api.attach("scan.pdf", pdf(*[scan()] * 6))])[-1]
    [shortfall] = Turn.objects.get(id=done["turn_id"]).shortfalls
    assert 0 < len(provider.last.files) == shortfall["sent"] < 6
    again = {"replaces": chat.messages()[0]["id"], "context_tokens": shortfall["budget"]}
    assert chat.say("Read", **again)[-1]["shortfalls"] == []
    assert len(provider.last.files) == 6


def test_a_scan_that_is_too_long_to_go_as_a_pdf_goes_as_its_first_pages(api, provider):
    chat = api.plain_chat(model=PROTOCOLS[0], context_tokens=6_000)
    done = chat.say("Read", attachments=[api.attach("scan.pdf", pdf(*[scan()] * 12))])[-1]
    [shortfall] = Turn.objects.get(id=done["turn_id"]).shortfalls
    assert 0 < len(provider.last.files) == shortfall["sent"] < 12
