"""Edits a page's HTML before it becomes Markdown, where the Markdown would otherwise mislead."""

import re

from bs4 import Tag

# Markdown has nothing for these, so their words would run into the words beside them.
_SET_APART = {"address", "button", "fieldset", "label", "legend", "textarea"}
# The elements and attributes that `edit` needs to find in the page.
TAGS = _SET_APART | {"input", "math", "semantics", "annotation"}
ATTRIBUTES = {
    "input": {"type", "value", "checked"},
    "math": {"alttext"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
_UNSHOWN_INPUTS = ("hidden", "password")
_NOT_A_NUMBER = re.compile(r"[^0-9\s]|[0-9]{10}")


def turn_into_text(element: Tag, text: str) -> None:
    """Make the element a span that holds only this text.

    Unlike `replace_with`, this does not search the siblings, of which there may be thousands.
    """
    element.name = "span"
    element.string = text


def edit(content: Tag) -> None:
    for attribute in ("start", "colspan", "rowspan"):
        # A browser ignores such a value, but the converter would fail on some.
        for element in content.find_all(True, attrs={attribute: _NOT_A_NUMBER}):
            del element[attribute]
    for power in content.find_all("sup"):
        power.insert_before("^")
    for struck in content.find_all("strike"):
        struck.name = "s"
    for formula in content.find_all("math"):
        turn_into_text(formula, _formula_text(formula))
    for field in content.find_all("input"):
        field.replace_with(f" {_field_text(field)} ")
    for element in content.find_all(_SET_APART):
        element.insert_before(" ")
        element.insert_after(" ")
    # This joins the spaces that were added to the text beside them, so that they collapse.
    content.smooth()
    for text in content.find_all(string=True):
        if "|" in text and text.find_parent(["td", "th"]):
            text.replace_with(text.replace("|", r"\|"))
    for rows in content.find_all(["thead", "tbody", "tfoot"]):
        _fill_under_tall_cells(rows.find_all("tr", recursive=False))


def _formula_text(formula: Tag) -> str:
    """Return the formula's source. Its symbols alone would read as another formula."""
    annotation = formula.find("annotation")
    source = annotation.get_text() if annotation else formula.get("alttext")
    return f"[formula: {source}]" if source else "[a formula that could not be read]"


def _field_text(field: Tag) -> str:
    kind = str(field.get("type", "")).lower()
    if kind in ("checkbox", "radio"):
        return "[x]" if field.has_attr("checked") else "[ ]"
    return "" if kind in _UNSHOWN_INPUTS else str(field.get("value", ""))


def _fill_under_tall_cells(rows: list[Tag]) -> None:
    """Put empty cells under one that spans rows, so that the cells after it keep their columns."""
    # For each column that a tall cell covers, the number of the first row below that cell.
    free_from: dict[int, int] = {}
    for number, row in enumerate(rows):
        column = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while free_from.get(column, 0) > number:
                cell.insert_before(Tag(name="td"))
                column += 1
            for _column in range(_span(cell, "colspan")):
                free_from[column] = number + _span(cell, "rowspan")
                column += 1


def _span(cell: Tag, attribute: str) -> int:
    value = str(cell.get(attribute, "")).strip()
    return max(int(value), 1) if value.isdecimal() and len(value) < 4 else 1
