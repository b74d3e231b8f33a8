"""A saved web page is read as the text that it shows, unless its code is what is wanted."""

import pytest

from conversations.files import web_pages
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
        '<?xml version="1.0"?><table name="users"><column type="int">id</column></table>',
        "```\n<html><p>Hello</p></html>\n```",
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


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<table><tr><td rowspan=2>Haifa<td>5<tr><td>7|8</table>", "| Haifa | 5 |\n|  | 7\\|8 |"),
        ("10<sup>3</sup> for <strike>50</strike> 40", "10^3 for ~~50~~ 40"),
        ("<label>Flat 1</label><input value=2><input type=hidden value=3>", "Flat 1 2"),
        ("<math alttext='x^2'><msup><mi>x</mi><mn>2</mn></msup></math>", "[formula: x^2]"),
        ("<noscript><p>The <b>thread</b></p></noscript>", "The **thread**"),
        ("<article>The question</article><div>The answer</div>", "question\n\nThe answer"),
    ],
)
def test_the_markdown_says_what_the_page_does(markup, text):
    assert web_pages.read(markup, "https://a.test/").text.endswith(text)


@pytest.mark.parametrize("number", ["²", "9" * 5_000], ids=["superscript", "endless"])
def test_a_number_that_a_browser_ignores_is_ignored(number):
    source = f'<ol start="{number}"><li>One</ol><table><tr><td colspan="{number}">Two</table>'
    text = web_pages.read(source).text
    assert text.startswith("1. One")
    assert text.endswith("| Two |")


def test_thousands_of_pictures_side_by_side_are_each_named():
    text = web_pages.read('<img alt="a"><math alttext="x"></math>' * 2_000).text
    assert text == "[picture: a][formula: x]" * 2_000
