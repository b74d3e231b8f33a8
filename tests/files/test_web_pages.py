"""A saved web page is read as the text that it shows, unless its code is what is wanted."""

import pytest

from tests.samples import sample

pytestmark = pytest.mark.any_database

PAGE = sample("sources/invoice.html").decode().replace("שָׁלוֹם עוֹלָם", "")
SAVED = {
    "by Chromium as one file": sample("invoice.mhtml"),
    "UTF-8": PAGE.encode(),
    "UTF-8 with a mark": PAGE.encode("utf-8-sig"),
    "UTF-16": PAGE.encode("utf-16"),
    "a declared code page": PAGE.replace("utf-8", "iso-8859-8-i").encode("iso-8859-8"),
    "a wrong declaration": PAGE.encode("cp1255"),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_page_is_read_without_its_menu_and_scripts(read_file, data):
    text, _described = read_file(data)
    assert text.startswith(
        "Title: חשבונית\n\n# חשבונית מס\n\n| כמות | מחיר |\n| --- | --- |\n| 3 | 50 |"
    )
    assert "וזו השורה האחרונה" in text
    assert "דף הבית" not in text
    assert "tracker" not in text


@pytest.mark.parametrize(
    "code",
    [
        "<!doctype html><p>Hello {% if user %}you{% endif %}</p>",
        '<!doctype html><div id="app"></div><script src="app.js"></script>',
        '<button class="primary">Send</button>',
    ],
)
def test_a_template_an_empty_shell_and_a_fragment_stay_code(read_file, code):
    assert read_file(code.encode())[0] == code


def test_the_code_of_a_page_can_be_sent_instead(api, chat, provider):
    page = api.attach("invoice.html", PAGE.encode())
    source = api.post(f"/attachments/{page}/source").raise_for_status().json()
    chat.say("Why is the table so wide?", attachments=[source["id"]])
    assert PAGE.strip() in provider.last.text
    assert api.post(f"/attachments/{api.attach('a.txt', b'Hi')}/source").status_code == 422
