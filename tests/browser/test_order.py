"""Mixed Hebrew, arithmetic and code, checked by where the browser draws the characters."""

from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.clients import load_turns

# Returns the middle of each piece on screen. The pieces are looked for in their written order.
POSITIONS = """(element, pieces) => {
    const characters = [];
    const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (nodes.nextNode()) {
        const node = nodes.currentNode;
        characters.push(...node.data.split("").map((_, offset) => [node, offset]));
    }
    let from = 0;
    return pieces.map((piece) => {
        const at = element.textContent.indexOf(piece, from);
        from = at + piece.length;
        const range = new Range();
        range.setStart(...characters[at]);
        range.setEnd(characters[from - 1][0], characters[from - 1][1] + 1);
        const box = range.getBoundingClientRect();
        return box.left + box.width / 2;
    });
}"""

NAMES = 'names = ["אבי", "דנה"]', ["names", "[", "אבי", ",", "דנה", "]"]
PERSON = 'd = {"שם": "דנה", "גיל": 30}', ["{", "שם", ":", "דנה", ",", "גיל", "30", "}"]
IN_A_SENTENCE = {
    "10 - 3 = 7": ["10", "-", "3", "=", "7"],
    "2^3 = 8": ["2", "^", "3", "=", "8"],
    "(1 + 2) * 3 = 9": ["1", "2", "3", "9"],
    "+972-50-1234567": ["+", "972", "50", "1234567"],
    "050 123 4567": ["050", "123", "4567"],
    "1920 x 1080": ["1920", "x", "1080"],
    "f(x) = -3": ["f", "=", "-", "3"],
}


def drawn(element, pieces):
    """The pieces from left to right."""
    positions = element.evaluate(POSITIONS, pieces)
    return [piece for _position, piece in sorted(zip(positions, pieces, strict=True))]


def test_code_and_arithmetic_read_as_written_and_hebrew_phrases_from_the_right(open_page, api):
    cases = [(f"התוצאה היא {text} בדיוק כך", pieces) for text, pieces in IN_A_SENTENCE.items()]
    for code, pieces in (NAMES, PERSON):
        cases += [(f"```{language}\n{code}\n```", pieces) for language in ("", "python")]
        cases.append((f"כתבתי `{code}` בקובץ", pieces))
    from_the_right = [
        ('```python\nprint("שלום עולם, בוקר טוב")\n```', ["שלום", "עולם", "בוקר", "טוב"]),
        ("```sh\necho שלום עולם\n```", ["שלום", "עולם"]),
        ("המספרים הם 10, 20, 30 בסך הכול", ["10", "20", "30"]),
    ]
    chat = api.chat(title="למה foo() נכשל בתוך ./a.py")
    load_turns(chat, [(text, text) for text, _pieces in [*cases, *from_the_right, NAMES, PERSON]])
    page = open_page(api.server, api.user, f"/c/{chat.id}")
    turns = page.locator(".turn")

    for index, (text, pieces) in enumerate([*cases, *from_the_right]):
        expected = pieces if index < len(cases) else pieces[::-1]
        for side in (".bubble", ".reply"):
            assert drawn(turns.nth(index).locator(side), pieces) == expected, (side, text)
    for index, (_code, pieces) in zip((-2, -1), (NAMES, PERSON), strict=True):
        assert drawn(turns.all()[index].locator(".bubble"), pieces) == pieces
    title = page.locator("#conversations .entry > a")
    assert drawn(title, ["foo", "()"]) == ["foo", "()"]
    assert drawn(title, ["./", "a.py"]) == ["./", "a.py"]


def test_code_and_tables_leave_the_page_clean_and_footnotes_lead_there_and_back(open_page, api):
    table = '| Item | Sum |\n|---|---|\n| =1+1 | -5 |\n| @cmd | $x^2$ |\n| "=A1" | a<br>=b |'
    chat = api.chat()
    reply = f"Claim[^1]\n\n```python\n{NAMES[0]}\n```\n\n{table}\n\n[^1]: The source"
    load_turns(chat, [("Show", reply)])
    permissions = ["clipboard-read", "clipboard-write"]
    page = open_page(api.server, api.user, f"/c/{chat.id}", permissions=permissions)

    press(page.locator(".code"), "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == NAMES[0]
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.suggested_filename == "code.py"
    assert download.value.path().read_text("utf-8") == NAMES[0] + "\n"

    press(page, "Copy the table")
    rows = page.evaluate("navigator.clipboard.readText()").split("\n")
    assert rows == ["Item\tSum", "'=1+1\t-5", "'@cmd\tx^2", '\'"=A1"\ta =b']

    page.click("[data-footnote]")
    expect(page.locator("[data-footnote-text]")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("[data-footnote]")).to_be_focused()
