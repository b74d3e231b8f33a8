"""No text costs much more to render than its length, and what is not rendered is still shown."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from html import escape
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversations import events
from conversations.rendering import highlighting, markdown_limits, plain
from conversations.rendering.live import LivePage
from conversations.rendering.markdown import Stream, render
from conversations.rendering.turns import part_html
from conversations.values import Kind, Part, Role

pytestmark = pytest.mark.any_database


# Maths


@pytest.mark.parametrize(
    "formula",
    [
        # These end, so that a failing test does not take all of the machine's memory.
        r"\def\a#1{#1#1}\a{\a{x}}",
        r"\newcommand{\a}[1]{#1#1}\a{\a{x}}",
        r"\renewcommand{\a}{x}\a",
        r"\newenvironment{a}{x}{y}\begin{a}z\end{a}",
        r"\DeclareMathOperator{\a}{x}\a",
        r"\let\a\b",
        r"\hbox{\def\a x}",
        r"\color\verbx\defx\a{y}\a",
    ],
)
def test_a_formula_that_defines_a_macro_is_shown_as_code(formula):
    assert render(f"${formula}$") == f'<p dir="ltr"><code dir="ltr">${formula}$</code></p>\n'


def test_a_formula_that_doubles_at_each_level_is_shown_as_code():
    formula = r"\sideset{_a}{_b}{" * 8 + "x" + "}" * 8
    assert f">${formula}$</code>" in render(f"${formula}$")


@pytest.mark.parametrize("formula", [r"\sideset{_a}{_b}\sum", r"\left( \det A \le \deg f \right)"])
def test_harmless_formulas_that_look_like_costly_ones_are_rendered(formula):
    assert "<math" in render(f"${formula}$")


def test_a_formula_that_is_never_closed_does_not_take_in_the_next():
    assert render("\\[\nopen\n\\[\nx\n\\]").startswith('<p dir="ltr">[<br')


def test_text_in_a_formula_is_not_read_as_html():
    html = render(r"$\text{a<b} < c$")
    assert "<mtext>a&lt;b</mtext>" in html
    assert "<mo>&lt;</mo><mi>c</mi>" in html


# Code

PYTHON = "```python\ndef f(): ...\n```\n"
HIGHLIGHTED = '<span class="k">def</span>'
SLOW_CODE = "a" + "\n" * 25_000 + "b\n"


@pytest.fixture
def helper_requests(monkeypatch):
    requests, ask = [], highlighting._Helper.ask

    def record(helper, request, blocks):
        requests.append(request)
        return ask(helper, request, blocks)

    monkeypatch.setattr(highlighting._Helper, "ask", record)
    highlighting._slow_answers.clear()
    return requests


def test_slow_code_is_shown_plain_and_is_paid_for_once(helper_requests):
    text = f"```c\n{SLOW_CODE}```"
    html = render(text)
    assert f"<code>{SLOW_CODE}</code>" in html
    assert render(text) == html
    assert f"<code>{SLOW_CODE}</code>" in plain.render(text)
    assert len(helper_requests) == 1
    assert HIGHLIGHTED in render(PYTHON)


def test_many_slow_blocks_share_one_time_limit(monkeypatch):
    monkeypatch.setattr(highlighting, "_SECONDS_A_MESSAGE", 0.2)
    monkeypatch.setattr(highlighting, "_SECONDS_A_CHARACTER", 0)
    code = "a" + "\n" * 500 + "b\n"
    html = plain.render(f"```c\n{code}```\n" * 390)
    assert html.count('<div class="code"') == 390
    assert html.endswith(f"<code>{code}</code></pre></div>\n")


def test_a_stream_stops_highlighting_once_it_has_run_out_of_time(monkeypatch, helper_requests):
    monkeypatch.setattr(highlighting, "_SECONDS_A_MESSAGE", 0.01)
    stream = Stream("ltr")
    stream.write(f"```c\n{SLOW_CODE}")
    stream.render()
    stream.write("more")
    assert f"{SLOW_CODE}more" in stream.render().open
    assert len(helper_requests) == 1


def test_a_highlighter_that_cannot_start_is_logged_and_highlights_nothing(
    monkeypatch, tmp_path, caplog
):
    monkeypatch.setattr(highlighting, "_COMMAND", [str(tmp_path / "missing")])
    assert highlighting._Helper().ask(b"", 1) == []
    assert "could not be run" in caplog.text


def test_code_that_its_lexer_would_rewrite_is_shown_plain():
    assert "<code>Token.Text\t'a'\n</code>" in render("```raw\nToken.Text\t'a'\n```")


@pytest.fixture
def ample_time(monkeypatch):
    """On a busy machine, a new helper can need more than the usual second to load a lexer."""
    monkeypatch.setattr(highlighting, "_SECONDS_A_MESSAGE", 30)


def test_each_thread_gets_its_own_code_back(ample_time):
    with ThreadPoolExecutor(2) as threads:
        pages = threads.map(render, [f"```python\nname{number}\n```" for number in range(20)])
    for number, html in enumerate(pages):
        assert f">name{number}</span>" in html


# Markdown


def test_a_long_address_used_many_times_is_shown_once():
    address = "https://example.org/" + "a" * 10_000
    text = f"[a]: {address}\n\n" + "[a] ![a] " * 1_250
    html = render(text)
    assert html.count(address) == 1
    assert html.count("[a]") == text.count("[a]")


def test_an_address_with_an_overlong_host_is_not_lost():
    address = "http://" + "a." * 200 + "org"
    assert f">{address}<" in render(address)


def test_a_reference_link_may_be_used_many_times():
    assert render(f"[a]: https://example.org/{'a' * 200}\n\n" + "[a] " * 30).count("a</a>") == 31


def test_a_table_that_is_mostly_padding_is_shown_as_written():
    text = "|h" * 250 + "\n" + "|-" * 250 + "\n" + "<x>\n" * 250
    html = render(text)
    assert len(html) < 3 * len(text)
    assert html.count(escape("<x>")) == 250


def test_a_table_with_some_short_rows_is_still_a_table():
    assert render("|h" * 8 + "\n" + "|-" * 8 + "\n" + "|x|\n" * 50).count("<td>") == 400


@pytest.mark.parametrize("mark", ["> ", "- ", "1. ", "> - "])
def test_deeply_nested_text_is_not_lost(mark):
    assert "the words" in render(mark * 50 + "the words")


def test_text_that_takes_too_long_to_parse_is_shown_as_written(monkeypatch):
    monkeypatch.setattr(markdown_limits, "_SECONDS", -1)
    assert render("*a*\n<b>") == '<p dir="auto">*a*<br>&lt;b&gt;</p>\n'


PIECES = [
    *("[a] ", "![a]", "[a]: http://e.org/" + "a" * 300 + "\n\n", "http://e.org ", "<", "&", "*"),
    *("|", "|-", "|:-:", "x\n", "\n", "> ", "- ", "`", "```\n", "א a() ", "$a$ ", "$$", "{", "}"),
    *(r"\sideset{_a}{_b}{", r"\LaTeX", r"\begin{align}", r"\end{align}", "'", "^"),
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 12, 200])), max_size=6))
def test_html_is_in_proportion_to_its_text(runs):
    text = "".join(piece * times for piece, times in runs)
    limit = 40_000 + 70 * len(text)
    assert len(render(text)) < limit
    assert len(plain.render(text)) < limit


# Tool cards


def card(content):
    return part_html(Part(1, Role.ASSISTANT, Kind.TOOL_RESULT, content, tool_name="look"), "ltr")


def test_deeply_nested_json_is_shown_as_it_came():
    text = "[" * 500 + "1," * 20_000 + "1" + "]" * 500
    html = card(text)
    assert len(html) < 2 * len(text)
    assert text in html


def test_ordinary_json_is_indented():
    assert escape(json.dumps({"a": [[1]]}, indent=2)) in card('{"a":[[1]]}')


# Live pages


@pytest.mark.parametrize(
    ("text", "on_event_loop"),
    [
        ("Some *plain* words.", True),
        ("$x$", False),
        (r"\(x\)", False),
        ("```c\nx", False),
        ("![" * 200, False),
        (">" * 200, False),
    ],
)
def test_only_simple_prose_is_rendered_on_the_event_loop(monkeypatch, text, on_event_loop):
    threads, render_stream = [], Stream.render

    def record(stream):
        threads.append(threading.current_thread())
        return render_stream(stream)

    async def draw():
        event = events.Text(turn_id=1, position=1, content=text)
        await LivePage(uuid4()).fields_for(event, None)
        return threading.current_thread()

    monkeypatch.setattr(Stream, "render", record)
    # Browser tests leave an event loop running in the main thread.
    with ThreadPoolExecutor(1) as pool:
        loop_thread = pool.submit(asyncio.run, draw()).result()
    if on_event_loop:
        assert threads == [loop_thread]
    else:
        assert loop_thread not in threads


def test_a_text_of_over_half_a_million_characters_is_shown_as_it_was_written():
    text = "**<b>**\n\n" * 60_000
    html = render(text)
    assert html.count("**&lt;b&gt;**") == 60_000


def test_markdown_nested_too_deeply_to_highlight_leaves_the_next_block_highlighted(ample_time):
    nested = "```markdown\n" * 1_000 + "```\n"
    deep, after = highlighting.highlight([("markdown", nested), ("python", "x = 1")])
    assert deep is None
    assert "<span" in after
