"""Which files are tables, and where their rows end."""

import io
from itertools import pairwise

import pytest

from conversations.files import tables
from conversations.models import Attachment


def pieces(text, named=True):
    ends = tables.find_row_ends(io.StringIO(text), is_named_as_table=named)
    return [text[start:end] for start, end in pairwise([0, *ends])]


TABLES = {
    "commas": ["id,name\n", "1,Dana\n", "2,Omer\n"],
    "no final line break": ["id,name\n", "1,Dana\n", "2,Omer"],
    "semicolons and decimal commas": ["item;price\n", "tea;1,50\n", "milk;2,25\n"],
    "tabs": ["id\tnote\n", "1\tone, two\n", "2\tthree\n"],
    "line breaks in cells": ["id;note\n", '1;"one\n\ntwo ""x"""\n', '2;"three\nfour"\n'],
    "a space before a quoted cell": ["id, note\n", '1, "one\ntwo"\n', "2, three\n"],
    "empty rows": ["\nid,name\n", "\n1,Dana\n", ",\n \n2,Omer\n"],
    "a sep line": ["sep=;\nid;name\n", "1;Dana\n", "2;Omer\n"],
    "a title": ["Sales, 2025\n\nid;name;sum\n", "1;Dana;3\n", "2;Omer;4\n"],
    "padded titles": ["Sales,,,\nMade:,today,,\n,,,\na,b,c,d\n", "1,2,3,4\n", "5,6,7,8\n"],
    "an unnamed first column": [",name\n", "0,Dana\n", "1,Omer\n"],
    "no header": ["", "1,Dana\n", "2,Omer\n", "3,Noa\n"],
    "Hebrew": ["שם,סכום\n", 'אלפא בע"מ,5\n', '"בטא בע""מ",7\n'],
    "a quote that is never closed": ["id\tsize\n", '1\t"big\n', "2\tsmall\n", "3\ttiny\n"],
}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_a_table_is_split_into_its_header_and_rows(rows, named):
    assert pieces("".join(rows), named) == rows


def test_the_backticks_of_a_code_block_are_not_rows():
    assert pieces("```csv\nid,name\n1,Dana\n```\n") == ["```csv\nid,name\n", "1,Dana\n"]


def test_one_column_is_a_table_only_if_the_name_says_so():
    rows = ["name\n", "Dana\n", '"Levi,\nOmer"\n', "Noa\n"]
    assert pieces("".join(rows)) == rows
    assert pieces("".join(rows), named=False) == []


@pytest.mark.parametrize(
    "line",
    [
        "When it rains, we stay at home.",
        "However, the tenant shall pay the rent by the first day",
        "שלום, מה שלומך היום?",
        "1.\tThe tenant shall pay the rent.",
        "total = add(one, two);",
        "print(one, two)",
        "\treturn total",
        '{"id":1,"name":"Dana"}',
        "2025-01-01 10:00:00,123 INFO The server has started",
    ],
)
def test_prose_code_and_logs_are_not_tables(line):
    assert pieces(f"{line}\n" * 30, named=False) == []


def test_a_file_with_an_enormous_line_is_not_a_table():
    assert pieces("a,b\n1,2\n" + "3," * 600_000) == []


@pytest.mark.both_databases
def test_rows_are_counted_in_the_stored_text_of_an_upload(api):
    data = ("שם;הערה\r\n" + 'דנה;"א\r\nב"\r\n' * 9_000).encode("utf-16")

    def row_ends(name):
        attached = Attachment.objects.get(id=api.attach(name, data)).as_value()
        return tables.row_ends(api.user.id, attached)

    assert list(row_ends("דוח.CSV")) == list(range(8, 90_009, 10))
    assert row_ends("report.py") == ()
