"""Finds the rows of a file that is a table, so that Chatsite can say how many of them were read.

The csv module does the parsing. Its `Sniffer` is not used, because it finds a delimiter in any
prose and is misled by a title above the header.
"""

import csv
import io
import re
import threading
from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from statistics import median_high

from conversations.files import storage
from conversations.files.info import DOCUMENT, WEB_PAGE, WORKBOOK
from conversations.values import Attached, FileKind

_ROWS_ABOVE_A_SHEETS_HEADER = 10
# A file with one of these extensions is taken for a table, even if it has only one column.
_TABLE_EXTENSIONS = {".csv", ".tsv", ".tab"}
# A file with one of these is a table only if it looks like one. Excel saves tabs as ".txt", and
# many sites name their text exports ".xls".
_UNCLEAR_EXTENSIONS = {"", ".txt", ".dat", ".xls"}
# If two delimiters suit a file equally, the earlier one wins, since commas also occur in numbers.
_DELIMITERS = "\t;,|"
# Excel reads a first line such as "sep=;" as the name of the delimiter.
_SEP_LINE = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
# The layout is worked out from the rows in this many of the file's first characters.
_SAMPLE_CHARACTERS = 64_000
_SAMPLE_ROWS = 200
_MOST_ROWS_ABOVE_HEADER = 10
# A file with a longer line than this is not a table, and parsing it would take much memory.
_LONGEST_LINE = 1_000_000
# The cache holds about this many positions in all, at four bytes each.
_MOST_CACHED_ROWS = 8_000_000
_MOST_CACHED_FILES = 2_000

_cache: OrderedDict[tuple[int, str, str], Sequence[int]] = OrderedDict()
_cache_lock = threading.Lock()


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    # The position in the text just after the row's last line break.
    end: int

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def row_ends(owner_id: int, attached: Attached) -> Sequence[int]:
    """Return the position in a table's text at which each row ends, or nothing for another file.

    A row ends after its line break. The first position is the end of the header, with any title
    above it, and is 0 if the table has no header. Empty rows are not counted. This may read the
    whole file, so call it in a thread.
    """
    extension = PurePosixPath(attached.name).suffix.lower()
    is_workbook = attached.media_type == WORKBOOK
    is_plain = attached.kind == FileKind.TEXT and attached.media_type not in (DOCUMENT, WEB_PAGE)
    if not (is_workbook or (is_plain and extension in _TABLE_EXTENSIONS | _UNCLEAR_EXTENSIONS)):
        return ()
    key = (owner_id, attached.digest, extension)
    with _cache_lock:
        if key in _cache:
            _cache.move_to_end(key)
            return _cache[key]
    try:
        with storage.open_text(owner_id, attached.digest) as text:
            if is_workbook:
                ends = _row_ends_of_sheet(text)
            else:
                ends = find_row_ends(text, is_named_as_table=extension in _TABLE_EXTENSIONS)
    except FileNotFoundError:
        # Whoever reads the file's text reports that it is missing.
        return ()
    _remember(key, ends)
    return ends


def _remember(key: tuple[int, str, str], ends: Sequence[int]) -> None:
    """Cache a file's rows. `lru_cache` would limit the number of files, but not their size."""
    with _cache_lock:
        _cache[key] = ends
        rows = sum(map(len, _cache.values()))
        while len(_cache) > 1 and (rows > _MOST_CACHED_ROWS or len(_cache) > _MOST_CACHED_FILES):
            _oldest_key, oldest = _cache.popitem(last=False)
            rows -= len(oldest)


def _row_ends_of_sheet(lines: Iterable[str]) -> Sequence[int]:
    """Return the row ends in a workbook's Markdown. A workbook of several sheets has none."""
    ends = array("I")
    # The filled cells of the first rows, among which the header is.
    first_rows: list[list[str]] = []
    position = 0
    previous_line = ""
    for line in lines:
        position += len(line)
        is_rule = line.startswith("| --- |")
        if is_rule and ends:
            return ()
        if is_rule or (ends and line.strip("| \n")):
            ends.append(position)
            if len(first_rows) < _ROWS_ABOVE_A_SHEETS_HEADER:
                cells = (previous_line if is_rule else line).split("|")
                first_rows.append([cell.strip() for cell in cells if cell.strip()])
        previous_line = line
    # Under a title, the reader leaves its own header blank, and the real one is the fullest row.
    fullest = max(first_rows, key=len, default=[])
    if first_rows and not first_rows[0] and not any(cell[-1].isdigit() for cell in fullest):
        return ends[first_rows.index(fullest) :]
    return ends


def find_row_ends(text: io.TextIOBase, *, is_named_as_table: bool) -> Sequence[int]:
    """Return what `row_ends` does, for a stream of text that is at its start."""
    sample = text.read(_SAMPLE_CHARACTERS)
    sep_line = _SEP_LINE.match(sample)
    start = sep_line.end() if sep_line else 0
    samples = {
        delimiter: _first_rows(sample, start, delimiter)
        for delimiter in (sep_line[1] if sep_line else _DELIMITERS)
    }
    delimiter = max(samples, key=lambda delimiter: _regularity(samples[delimiter]))
    rows = samples[delimiter]
    if not rows or not (is_named_as_table or sep_line or _looks_like_table(rows, delimiter)):
        return ()
    header_end = _header_end(rows, start)
    ends = array("I", [header_end])
    text.seek(0)
    text.read(header_end)
    try:
        lines = iter(lambda: text.readline(_LONGEST_LINE), "")
        ends.extend(end for _cells, end in _parse(lines, header_end, delimiter))
    except _LineTooLong:
        return ()
    return ends if len(ends) > 1 else ()


class _LineTooLong(Exception):
    pass


def _parse(lines: Iterable[str], start: int, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Yield the cells and the end of each row that is not empty. The lines begin at `start`."""
    lines_of_row: list[str] = []
    position = start

    def noted_lines() -> Iterator[str]:
        nonlocal position
        for line in lines:
            if len(line) >= _LONGEST_LINE:
                raise _LineTooLong
            position += len(line)
            lines_of_row.append(line)
            yield line

    # Skipping spaces lets a quoted cell follow ", ", as it does in tables that people type.
    reader = csv.reader(
        noted_lines(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != " "
    )
    while True:
        lines_of_row.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # A quote mark that is not closed properly was not meant to join lines into one row.
            end = position - sum(map(len, lines_of_row))
            for line in lines_of_row:
                end += len(line)
                if line.replace(delimiter, "").strip():
                    yield line.split(delimiter), end
        else:
            # A table that was copied from a chat may end with the backticks of its code block.
            if "".join(cells).strip() not in ("", "```"):
                yield cells, position


def _first_rows(sample: str, start: int, delimiter: str) -> list[_Row]:
    rows = []
    for cells, end in _parse(io.StringIO(sample[start:]), start, delimiter):
        rows.append(_Row(cells, end))
        if len(rows) == _SAMPLE_ROWS:
            break
    # The end of the sample may have cut its last row short.
    return [row for row in rows if row.end < _SAMPLE_CHARACTERS]


def _usual_width(rows: list[_Row]) -> int:
    """Return the number of cells that most rows have. The larger number wins a tie."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: list[_Row]) -> float:
    """Score how well a delimiter splits the rows: the share of them that have the usual width."""
    width = _usual_width(rows)
    if width < 2:
        return 0
    return sum(len(row.cells) == width for row in rows) / len(rows)


def _looks_like_table(rows: list[_Row], delimiter: str) -> bool:
    """Tell a table from prose, code or a log, for a file whose name does not say which it is."""
    header_end = _header_end(rows, 0)
    body = [row for row in rows if row.end >= header_end]
    if len(body) < 3 or _regularity(body) < 0.9:
        return False
    data = [row for row in body if row.end > header_end]
    return sum(_looks_like_data(row, delimiter) for row in data) >= 0.7 * len(data)


def _looks_like_data(row: _Row, delimiter: str) -> bool:
    # Indented code, and lines that end with a semicolon, fill only one cell.
    if row.filled < 2 or row.cells[0].lstrip().startswith(("{", "[", "(")):
        return False
    # Prose and logs have commas too, but with whole clauses between them.
    words = sum(len(cell.split()) for cell in row.cells)
    has_short_cell = any(len(cell.split()) == 1 for cell in row.cells)
    is_sentence = row.cells[-1].rstrip().endswith((".", "?", "!", ")"))
    if delimiter == "\t":
        # A word processor saves a numbered paragraph as its number, a tab and its text.
        return row.filled > 2 or not is_sentence
    return has_short_cell and words <= 3 * row.filled and not is_sentence


def _header_end(rows: list[_Row], start: int) -> int:
    """Return the position after the header, or after the titles of a table that has no header."""
    width = _usual_width(rows)
    usually_filled = median_high(row.filled for row in rows if len(row.cells) == width)
    titles_end = start
    for row in rows[: _MOST_ROWS_ABOVE_HEADER + 1]:
        # A spreadsheet pads a title with empty cells, and other programs leave its row short.
        reaches_last_column = len(row.cells) >= width and row.cells[width - 1].strip()
        if not reaches_last_column and row.filled <= usually_filled / 2:
            titles_end = row.end
        elif _is_number_or_date(row.cells[0]):
            return titles_end
        else:
            return row.end
    return rows[0].end


def _is_number_or_date(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))
