"""The tray says which PDFs the chosen model can read only in part."""

from playwright.sync_api import expect

from tests.support.browser import drop
from tests.support.clients import PROTOCOLS
from tests.support.documents import pdf, scan


def test_the_tray_counts_the_pages_that_the_model_cannot_read(page):
    drop(page, "lease.pdf", pdf("The cover", scan(), scan()))
    expect(page.locator("#tray small")).to_have_text("Cannot read 2 scanned pages")
    page.select_option("#model", PROTOCOLS[0])
    expect(page.locator("#tray small")).to_have_text("")
