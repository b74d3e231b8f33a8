"""Saves the sample documents with LibreOffice and Chromium: `python -m tests.samples.make`.

The results are committed, so the tests need neither LibreOffice nor this script. `locked.docx` is
`spec.docx`, encrypted by msoffcrypto-tool with the password "secret".
"""

import json
import shutil
import subprocess
import tempfile

from playwright.sync_api import sync_playwright

from tests.samples import FOLDER

SOURCES = FOLDER / "sources"
_ON = {"type": "boolean", "value": "true"}
_AS_A_FORM = json.dumps({"ExportNotes": _ON, "ExportFormFields": _ON})
FORMATS = {
    "spec.fodt": ["docx", "odt", "rtf", "epub", "doc", "pdf"],
    "sales.fods": ["xlsx", "ods", "xls"],
    "plan.fodp": ["pptx", "odp"],
    "form.fodt": [f"pdf:writer_pdf_Export:{_AS_A_FORM}"],
}


def save_with_libreoffice():
    with tempfile.TemporaryDirectory() as profile:
        command = ["soffice", f"-env:UserInstallation=file://{profile}", "--headless"]
        for source, formats in FORMATS.items():
            for target in formats:
                options = ["--convert-to", target, "--outdir", FOLDER, SOURCES / source]
                subprocess.run([*command, *options], check=True)


def save_with_chromium():
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path).new_page()
        url = "http://shop.test/invoice"
        page.route(url, lambda route: route.fulfill(path=SOURCES / "invoice.html"))
        page.goto(url)
        page.pdf(path=FOLDER / "invoice.pdf")
        snapshot = page.context.new_cdp_session(page).send("Page.captureSnapshot")
        (FOLDER / "invoice.mhtml").write_bytes(snapshot["data"].encode())


if __name__ == "__main__":
    save_with_libreoffice()
    save_with_chromium()
