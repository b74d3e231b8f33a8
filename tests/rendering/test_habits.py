"""What models really write, and that the renderer never drops a word of it."""

import base64
import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversations.rendering.markdown import Stream, render

pytestmark = [pytest.mark.any_database, pytest.mark.quick]


def cells_of(html):
    return [unescape(re.sub("<[^>]+>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", html)]


def streamed(text, size):
    stream, finished = Stream("ltr"), ""
    for at in range(0, len(text), size):
        stream.write(text[at : at + size])
        rendered = stream.render()
        finished += rendered.finished
    return finished + rendered.open


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `ls | wc` | counts |", ["ls | wc", "counts"]),
        (r"| `ls \| wc` | counts |", ["ls | wc", "counts"]),
        ("| $P(A|B)$ | given |", ["P(A|B)", "given"]),
        ("|$5|$10|", ["$5", "$10"]),
        ("| one | two | three | four |", ["one", "two | three | four"]),
    ],
)
def test_a_pipe_in_a_cell_loses_nothing(row, cells):
    assert cells_of(render(f"| a | b |\n|---|---|\n{row}")) == cells


def test_a_heading_may_have_a_pipe_too():
    assert cells_of(render("Text\n| `a|b` | c |\n|---|---|\n| 1 | 2 |")) == ["1", "2"]


@pytest.mark.parametrize(
    ("rows", "around", "direction"),
    [
        (["City | עיר | Price", "Haifa | חיפה | $5"], "ltr", "ltr"),
        (["עיר | City | מחיר", "חיפה | Haifa | 5"], "ltr", "rtl"),
        (["ספרייה | שפה", "Django | Python", "Rails | Ruby"], "rtl", "rtl"),
    ],
)
def test_a_table_follows_its_dominant_script(rows, around, direction):
    delimiter = "|".join("---" for _ in rows[0].split("|"))
    html = render("\n".join([rows[0], delimiter, *rows[1:]]), around)
    assert html.startswith(f'<div class="table" tabindex="0" dir="{direction}">')


@pytest.mark.parametrize("text", ["ב**`pip`**", 'ה**"מדריך"**', "**提醒：**明天", "**שלום**, עולם"])
def test_bold_may_touch_a_hebrew_prefix_or_a_chinese_word(text):
    assert "<strong>" in render(text)
    assert "*" not in render(text)


@pytest.mark.parametrize("text", ["2*3*4", "x**(1/2) + y**(1/3)"])
def test_asterisks_that_multiply_stay(text):
    assert text in render(text)


@pytest.mark.parametrize(
    "text",
    [
        "\\begin{align}\na &= b \\\\\n- c &= d\n\\end{align}",
        r"So \begin{aligned} a &= b \end{aligned} holds.",
        "$$\na = b\n\n- c\n$$",
        "Then $$\na\n- b\n\n+ c\n$$ follows.",
        r"$ \frac{a}{b} $",
        r"$$\text{price} = \$5$$",
        r"$\$5 + x$",
        "$2 + ab$",
        "$2 dx$",
    ],
)
def test_maths_is_drawn_however_it_is_laid_out(text):
    for html in (render(text), streamed(text, 3)):
        assert html.count("<math") == 1
        assert "\\" not in re.sub("<[^>]+>", "", html)
        assert "<li" not in html


@pytest.mark.parametrize(
    "text",
    [
        "Costs $5-$10, or US$ 3",
        "- Luigi: $$\n- Sushi: $$$\n- Taco: $",
        "Cost: $$\nFood: Thai\nCost: $$",
        "Use $$ for the PID, as in a=b\n- one\n\nThen echo $$ again.",
        "5 $ or 10 $",
        "The PID is $$\n\nSee the manual page.\n\nOr use $$",
    ],
)
def test_dollars_in_prose_stay_prose(text):
    assert "<math" not in render(text)
    assert render(text).count("$") == text.count("$")


def test_a_formula_that_spans_lines_stays_in_its_list_item():
    html = render("1. First: $$x =\n   2$$")
    assert html.index("<li>") < html.index("<math")


def test_a_dash_between_two_numbers_of_a_hebrew_sentence_is_no_minus():
    assert "<bdi" not in render("שלב 1 - 5 דקות")
    assert '<bdi dir="ltr">10 - 3</bdi>' in render("כמה זה 10 - 3")


def test_prose_after_a_markdown_fence_that_lacks_its_end_stays_prose():
    assert "<p" in render("```markdown\n```sh\nrun\n```\n\nThat is all.").partition("</pre>")[2]


def test_per_cent_in_a_formula_is_no_comment():
    assert "<mi>y</mi>" in render("$x% + y$")


def test_a_fence_inside_a_markdown_fence_is_part_of_it():
    html = render("```markdown\n# Use\n```sh\nrun\n```\nInside\n```\nOutside")
    assert html.count("<pre") == 1
    assert html.index("Inside") < html.index("</pre>") < html.index("Outside")


def test_a_task_may_stand_under_a_numbered_item_and_numbers_stay_as_written():
    html = render("2. Pack\n   - [x] tent\n5. Go")
    assert "☑ tent" in html
    assert '<li value="5">' in html
    assert "value" not in render("1. a\n1. b\n1. c")


def test_footnotes_are_marked_and_a_regular_expression_is_not():
    html = render("One[^1], two[^src] and [^abc].\n\n[^1]: https://e.org/a\n[^src]: A book")
    assert re.findall(r'data-footnote="(\w+)"', html) == ["1", "src"]
    assert re.findall(r'data-footnote-text="(\w+)"', html) == ["1", "src"]
    assert "[^abc]" in html
    assert 'href="https://e.org/a"' in html


def drawing_in(html):
    found = re.search(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    return base64.b64decode(found[1]).decode() if found else None


def test_a_diagram_is_drawn_once_it_is_whole_and_a_faulty_one_shows_its_source():
    pytest.importorskip("merman")
    source = '```mermaid\nflowchart TD\nA[דו"ח] --> B[Done]\n'
    assert drawing_in(render(source)) is None
    assert "דו״ח" in drawing_in(render(source + "```"))
    faulty = render("```mermaid\nflowchart TD\nA[[[ -->\n```")
    assert drawing_in(faulty) is None
    assert "A[[[ --&gt;" in faulty


def test_svg_is_shown_only_as_an_image():
    html = render('```svg\n<svg viewBox="0 0 9 9"><script>a()</script><circle r="4"/></svg>\n```')
    assert drawing_in(html).startswith('<svg xmlns="http://www.w3.org/2000/svg" viewBox')
    assert "<script" not in html
    assert drawing_in(render("```svg\n<svg><circle>\n```")) is None


# Each W becomes a word of its own.
PIECES = [
    *("W", "W", " ", " ", "\n", "\n", "\n\n", "שלום W", "|", "| W | W | W |\n", "|---|---|\n"),
    *(
        "`",
        "`W|W`",
        "```W W\n",
        "```markdown\n",
        "```\n",
        "**",
        "*",
        "_",
        "~~",
        "<W>",
        "<!-- W -->",
    ),
    *("# ", "> ", "- ", "1. ", "- [x] ", "    ", "---\n", "[W]", "[^1]", "[^W]: ", "\\", "&"),
    *('[W](https://e.org "W")', '![W](https://e.org "W")', '[W]: https://e.org "W"\n', "[W](W)"),
    *("$", "$$", "$W$", r"$\text{W} % W$", r"\[", r"\]", r"\begin{align}", r"\end{align}"),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=25), st.integers(5, 40))
def test_every_word_of_a_reply_reaches_the_page_live_and_stored(pieces, size):
    words = iter(f"zq{first}{second}" for first in "abcdefgh" for second in "klmnoprstu")
    text = re.sub("W", lambda _: next(words), "".join(pieces))
    for html in (render(text), streamed(text, size)):
        tooltips = re.findall(r' title="([^"]*)"', html)
        shown = " ".join([re.sub("<[^>]+>", "", html), *tooltips])
        assert [word for word in re.findall("zq..", text) if word not in shown] == [], text
