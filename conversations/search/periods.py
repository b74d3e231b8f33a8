"""Finds the period that a text names, such as "last week" or "לפני חודשיים".

This is a table of patterns and not a library, because dateparser misses ordinary Hebrew such as
"בחודש שעבר", takes "פתרון שני" for Monday, and gives instants where search needs ranges.

The arithmetic is done on times without a zone, and the zone is attached last. A day therefore
runs from midnight to midnight even when the clocks change.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta


@dataclass(frozen=True)
class Period:
    """A stretch of time in the user's zone. `end` is the first moment after it."""

    start: datetime
    end: datetime
    # Where the words that name the period start and end in the text.
    span: tuple[int, int]

    @property
    def first_day(self) -> date:
        return self.start.date()

    @property
    def last_day(self) -> date:
        return (self.end - timedelta(seconds=1)).date()


def _numbered(names: str, first: int) -> dict[str, int]:
    """Number the names that have spaces between them. Names joined by `/` share a number."""
    groups = enumerate(names.split(), first)
    return {name: number for number, group in groups for name in group.split("/")}


_MONTHS = _numbered(
    "january/jan/ינואר february/feb/פברואר march/mar/מרץ/מרס april/apr/אפריל may/מאי june/jun/יוני "
    "july/jul/יולי august/aug/אוגוסט september/sept/sep/ספטמבר october/oct/אוקטובר "
    "november/nov/נובמבר december/dec/דצמבר",
    first=1,
)
_WEEKDAYS = _numbered(
    "monday/שני tuesday/שלישי wednesday/רביעי thursday/חמישי friday/שישי saturday/שבת sunday/ראשון",
    first=0,
)
_NUMBERS = _numbered(
    "one/a/אחד/אחת two/שני/שתי three/שלוש/שלושה/שלושת four/ארבע/ארבעה/ארבעת five/חמש/חמישה/חמשת "
    "six/שש/שישה/ששת seven/שבע/שבעה/שבעת eight/שמונה/שמונת nine/תשע/תשעה/תשעת ten/עשר/עשרה/עשרת "
    "eleven twelve",
    first=1,
) | {"fifteen": 15, "twenty": 20, "עשרים": 20, "thirty": 30, "שלושים": 30}
# The least and the most that each of these words can mean.
_VAGUE_NUMBERS = {"couple": (2, 3), "few": (2, 5), "several": (3, 7), "כמה": (2, 5), "מספר": (2, 5)}
_HALF = ("half a", "חצי")
_DUALS = {"יומיים": 1, "שבועיים": 7, "חודשיים": 30, "שנתיים": 365}
_DAYS_IN_UNIT = {
    **dict.fromkeys(["day", "days", "יום", "ימים"], 1),
    **dict.fromkeys(["week", "weeks", "שבוע", "שבועות"], 7),
    **dict.fromkeys(["month", "months", "חודש", "חודשים"], 30),
    **dict.fromkeys(["year", "years", "שנה", "שנים"], 365),
    **_DUALS,
}
_SUNDAY, _MONDAY, _FRIDAY, _SATURDAY = 6, 0, 4, 5
_DAY = timedelta(days=1)
_HOUR = timedelta(hours=1)
_HEBREW_LETTER = re.compile("[א-ת]")

# A pattern's named groups in lower case, without those that matched nothing. "all" is the match.
_Words = dict[str, str]
_Range = tuple[datetime, datetime]
# Takes the words and the midnight at which today began. Raises ValueError for an impossible date.
_Reader = Callable[[_Words, datetime], _Range]


def _hours(start: int, end: int) -> _Reader:
    """Return a reader for a fixed range, given in hours from the start of today."""
    return lambda words, today: (today + start * _HOUR, today + end * _HOUR)


def _latest(weekday: int, day: datetime) -> datetime:
    """Return the latest such weekday that is not after `day`."""
    return day - (day.weekday() - weekday) % 7 * _DAY


def _whole_month(year: int, month: int) -> _Range:
    start = datetime(year, month, 1)
    return start, (start + 31 * _DAY).replace(day=1)


def _whole_year(year: int) -> _Range:
    return datetime(year, 1, 1), datetime(year + 1, 1, 1)


def _weekday(words: _Words, today: datetime) -> _Range:
    day = _latest(_WEEKDAYS[words["weekday"]], today - _DAY)
    return day, day + _DAY


def _weekend(words: _Words, today: datetime) -> _Range:
    first_day = _FRIDAY if _HEBREW_LETTER.search(words["all"]) else _SATURDAY
    start = _latest(first_day, today - 2 * _DAY if "last" in words else today)
    return start, start + 2 * _DAY


def _this_or_last(words: _Words, today: datetime) -> _Range:
    """Read "this month" or "last month" as a month of the calendar, and so for weeks and years."""
    steps_back = 1 if "last" in words else 0
    days = _DAYS_IN_UNIT[words["unit"]]
    if days == 7:
        first_day = _SUNDAY if _HEBREW_LETTER.search(words["all"]) else _MONDAY
        start = _latest(first_day, today) - steps_back * 7 * _DAY
        return start, start + 7 * _DAY
    if days == 30:
        day = today.replace(day=1) - steps_back * _DAY
        return _whole_month(day.year, day.month)
    return _whole_year(today.year - steps_back)


def _count(words: _Words) -> tuple[float, float]:
    """Return the least and the most units that the words can mean."""
    count = words.get("count", "2" if words["unit"] in _DUALS else "1")
    if count in _VAGUE_NUMBERS:
        return _VAGUE_NUMBERS[count]
    number = 0.5 if count in _HALF else _NUMBERS.get(count) or float(count)
    if "and_a_half" in words:
        number += 0.5
    return number, number


def _ago(words: _Words, today: datetime) -> _Range:
    """Read "three weeks ago". People round, and more so the further back they go."""
    unit = _DAYS_IN_UNIT[words["unit"]]
    least, most = _count(words)
    slack = min(most, 1) * unit / 2 + most * unit / 10
    earliest = round(most * unit + slack)
    latest = round(least * unit - slack)
    return today - earliest * _DAY, today - (latest - 1) * _DAY


def _until_now(words: _Words, today: datetime) -> _Range:
    days = _count(words)[1] * _DAYS_IN_UNIT[words["unit"]]
    return today - round(days) * _DAY, today + _DAY


def _recent_units(words: _Words, today: datetime) -> _Range:
    return _until_now({**words, "count": "few"}, today)


def _month(words: _Words, today: datetime) -> _Range:
    """Read a month. Without a year, it is the latest one that has begun."""
    month = _MONTHS[words["month"]]
    if "year" in words:
        return _whole_month(int(words["year"]), month)
    is_last_year = (
        "last_year" in words or month > today.month or (month == today.month and "last" in words)
    )
    return _whole_month(today.year - 1 if is_last_year else today.year, month)


def _week_of_month(words: _Words, today: datetime) -> _Range:
    start, end = _month(words, today)
    if words["nth"] in ("last", "אחרון"):
        return end - 7 * _DAY, end
    weeks_before = ["first", "second", "third", "ראשון", "שני", "שלישי"].index(words["nth"]) % 3
    start += weeks_before * 7 * _DAY
    return start, start + 7 * _DAY


def _date(words: _Words, today: datetime) -> _Range:
    """Read a date. Without a year, it is the latest one that has begun."""
    month = _MONTHS.get(words["month"]) or int(words["month"])
    day = int(words["day"])
    if "year" in words:
        year = int(words["year"])
    elif "short_year" in words:
        year = 2000 + int(words["short_year"])
    elif "last_year" in words or (month, day) > (today.month, today.day):
        year = today.year - 1
    else:
        year = today.year
    start = datetime(year, month, day)
    return start, start + _DAY


def _year(words: _Words, today: datetime) -> _Range:
    return _whole_year(int(words["year"]))


def _any_of(*names: str) -> str:
    return "|".join(sorted(names, key=len, reverse=True))


_MONTH = f"(?P<month>{_any_of(*_MONTHS)})"
# "May" and "march" are also verbs, as in "step 2 may fail", so some patterns need their capital.
_SURE_MONTH = f"(?!(?-i:may|march|mar)\\b){_MONTH}"
_WEEKDAY = f"(?P<weekday>{_any_of(*_WEEKDAYS)})"
_DAY_NUMBER = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_OF_YEAR = f"(?:,? (?:of |שנת )?{_YEAR}| (?:of )?(?P<last_year>last year|ב?שנה שעברה|אשתקד))"
_COUNT = rf"(?P<count>\d{{1,3}}|{_any_of(*_NUMBERS, *_VAGUE_NUMBERS, *_HALF)})"
_UNIT = f"(?P<unit>{_any_of(*_DAYS_IN_UNIT)})"
_HEBREW_UNIT = "(?P<unit>שבוע|חודש|שנה)"
# "In" or "from". Hebrew joins them to the next word, with a hyphen before a number.
_IN = "(?:(?:in|during|from) |[במ]-?|(?:במהלך|בתחילת|באמצע|בסוף) )"
_ON = "(?:(?:on|from) (?:the )?|[במ]?ה?-?)"
_AFTER_SINCE = r"(?<=since\s)|(?<=מאז\s)"
_NOT_NEXT = "(?! (?:next|הבאה?|הקרובה?)\\b)"
_NOT_OF = r"(?! (?:of|של)\b)"
# "היום" is both "today" and "the day", as in "סדר היום" and "היום הראשון". So are its relatives.
_NOT_AFTER_NOUN = "".join(
    f"(?<!{noun}\\s)" for noun in ["סדר", "כל", "ראש", "סוף", "שעות", "אור", "ארוחת", "ימי", "ימות"]
)
_NOT_DESCRIBED = r"(?! (?:הבאה?|הקרובה?|הראשו(?:ן|נה)|ההוא|ההיא|שבו|שבה|שאחרי|שלפני)\b)"
_NOT_A_VERSION = r"(?<!version\s)(?<!build\s)(?<!גרסה\s)(?<!גרסת\s)"
_NOT_AN_AMOUNT = (
    r"(?! ?(?:[%₪$€]|(?:ms|px|[kmg]b|bytes|tokens|words|lines|rows|steps|characters|seconds"
    r"|שקל|שקלים|ש.?ח|דולר|מילים|שורות|תווים)\b))"
)

# In these patterns a space stands for any short gap, and a hyphen for Hebrew's own hyphen too.
_PATTERNS: list[tuple[str, _Reader]] = [
    (f"(?:earlier )?today|tonight|{_NOT_AFTER_NOUN}מ?(?:היום|הערב){_NOT_DESCRIBED}", _hours(0, 24)),
    (f"this morning|היום בבוקר|{_NOT_AFTER_NOUN}מ?הבוקר{_NOT_DESCRIBED}", _hours(0, 13)),
    ("this (?:afternoon|evening)", _hours(12, 24)),
    ("yesterday|מ?אתמול", _hours(-24, 0)),
    (f"last night{_NOT_OF}|מ?אמש|מ?אתמול ב(?:לילה|ערב)", _hours(-7, 6)),
    (r"(?:the )?day before yesterday|the day before(?! \w)|מ?שלשום", _hours(-48, -24)),
    (f"(?:on|from|last|this past) {_WEEKDAY}{_NOT_NEXT}{_NOT_OF}", _weekday),
    (f"(?:[במ]?יום |ב(?=שבת)){_WEEKDAY}{_NOT_NEXT}{_NOT_OF}", _weekday),
    (f"[במ]?(?:יום )?{_WEEKDAY} (?:שעברה?|האחרון|האחרונה)", _weekday),
    (f"(?:this|(?:over|on|at) the|(?P<last>last|this past)) weekend{_NOT_OF}", _weekend),
    ('[במ]?(?:סוף ה?שבוע|סופ["״]?ש) (?:(?P<last>שעבר|האחרון|הקודם)|הזה)', _weekend),
    (f'[במ](?:סוף השבוע|סופ["״]?ש){_NOT_NEXT}', _weekend),
    (f"(?:this|(?P<last>last)) (?P<unit>week|month|year){_NOT_OF}", _this_or_last),
    (f"[במ]?ה?{_HEBREW_UNIT} (?:(?P<last>שעברה?|הקודם|הקודמת)|הזה|הזאת|הזו)", _this_or_last),
    (f"{_NOT_AFTER_NOUN}מ?ה{_HEBREW_UNIT}{_NOT_DESCRIBED}", _this_or_last),
    ("מ?אשתקד", lambda words, today: _whole_year(today.year - 1)),
    # Soon after midnight, a few hours ago was yesterday.
    (f"(?:an|(?:a )?{_COUNT}(?: of)?) (?:hours?|minutes) ago", _hours(-6, 24)),
    (f"מ?לפני (?:{_COUNT} )?(?:שעה|שעתיים|שעות|דקות)", _hours(-6, 24)),
    (f"(?:about )?(?:a )?{_COUNT} (?:of )?{_UNIT} ago", _ago),
    (f"מ?לפני (?:כ-?)?{_COUNT} {_UNIT}(?P<and_a_half> וחצי)?", _ago),
    # "לפני יום" and "לפני חודש" also start "before Tuesday" and "before the month of May", and
    # "לפני שנים" is only "long ago".
    (
        f"מ?לפני כ?(?!יום (?!אחד)|ימים|שבועות|חודשים|שנים|חודש (?:{_any_of(*_MONTHS)})\\b)"
        f"{_UNIT}(?: אחד| אחת|(?P<and_a_half> וחצי))?",
        _ago,
    ),
    (f"{_IN}?(?:the )?(?:last|past) {_COUNT} (?:of )?{_UNIT}{_NOT_OF}", _until_now),
    (f"{_IN}?(?:the last|(?:the )?past) (?P<unit>day|week|month|year){_NOT_OF}", _until_now),
    (f"{_IN}?{_COUNT} ה?{_UNIT} האחרו(?:נים|נות|נה){_NOT_OF}", _until_now),
    (f"{_IN}?ה?(?P<unit>ימים|שבועות|חודשים|שנים) האחרונ(?:ים|ות){_NOT_OF}", _recent_units),
    (f"{_IN}?ה?{_UNIT} האחרו(?:ן|נה|נים|נות){_NOT_OF}", _until_now),
    (
        f"{_IN}?(?:the )?(?P<nth>first|second|third|last) week (?:of|in) {_MONTH}{_OF_YEAR}?",
        _week_of_month,
    ),
    (
        f"[במ]?ה?שבוע ה(?P<nth>ראשון|שני|שלישי|אחרון) (?:של |ב){_MONTH}{_OF_YEAR}?",
        _week_of_month,
    ),
    (f"{_IN}?{_MONTH}{_OF_YEAR}", _month),
    # Without its "ב", a Hebrew month is as likely to be a name, such as Yoni.
    (
        f"(?:(?:in|during|from|early|late|(?:start|end) of|(?P<last>last)|בתחילת|באמצע|בסוף) "
        f"|mid-|ב|{_IN}חודש |{_AFTER_SINCE}){_MONTH}(?!['’]s){_NOT_NEXT}",
        _month,
    ),
    (f"[במ]{_MONTH} (?P<last>שעבר|האחרון)", _month),
    (f"{_ON}?{_DAY_NUMBER} (?:of |[בל])?{_MONTH}{_OF_YEAR}", _date),
    (f"{_ON}?{_DAY_NUMBER} (?:of |[בל])?{_SURE_MONTH}{_NOT_NEXT}", _date),
    (f"on (?:the )?{_DAY_NUMBER} (?:of )?{_MONTH}", _date),
    (rf"{_ON}?{_MONTH}\.? {_DAY_NUMBER}{_OF_YEAR}", _date),
    (f"(?:on |(?=[a-z])(?!(?-i:may|march|mar)\\b)){_MONTH} {_DAY_NUMBER}", _date),
    (
        rf"{_NOT_A_VERSION}{_ON}?{_YEAR}[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?:T[\d:]{{5,8}}Z?)?",
        _date,
    ),
    (rf"{_NOT_A_VERSION}{_ON}?(?P<day>\d\d?)[./](?P<month>\d\d?)[./]{_YEAR}", _date),
    (rf"{_ON}?(?P<day>\d\d?)/(?P<month>\d\d?)/(?P<short_year>\d\d)", _date),
    (f"(?:(?:in|during) |ב-?|[במ]שנת |במהלך |{_AFTER_SINCE}){_YEAR}{_NOT_AN_AMOUNT}", _year),
]


def _compile(pattern: str) -> re.Pattern[str]:
    """Make a pattern match only whole words, and not part of a name such as `date.today`."""
    pattern = pattern.replace(" ", r"(?:[\s\u200e\u200f]{1,4})").replace("-?", "[-־]?")
    # Hebrew joins "and", "that" and "when" to the next word.
    start = r"(?<![\w./=-])(?P<since>since\s|ו?מאז\s)?(?:ו?(?:כ?ש)?(?=[א-ת]))?"
    end = r"(?:['’]s)?(?![\w(]|[./-]\w|[,:]\d)"
    return re.compile(f"{start}(?:{pattern}){end}", re.IGNORECASE)


_RULES = [(_compile(pattern), reader) for pattern, reader in _PATTERNS]


def find(text: str, now: datetime) -> Period | None:
    """Return the period that the text names, or None. `now` must be in the user's time zone.

    Of several, the one with the longest wording is taken, since it is usually the most exact.
    A period that has not begun is ignored, since nothing can have been said in it.
    """
    today = datetime(now.year, now.month, now.day)
    matches = [(match, reader) for pattern, reader in _RULES for match in pattern.finditer(text)]
    if not matches:
        return None
    match, reader = min(matches, key=lambda found: (-len(found[0][0]), found[0].start()))
    groups = {"all": match[0], **match.groupdict()}
    words = {name: " ".join(word.lower().split()) for name, word in groups.items() if word}
    try:
        start, end = reader(words, today)
    except (ValueError, KeyError):
        # The words name no real date, as in "31 February", or are in look-alike letters.
        return None
    if start >= today + _DAY:
        return None
    if "since" in words:
        end = today + _DAY
    return Period(start.replace(tzinfo=now.tzinfo), end.replace(tzinfo=now.tzinfo), match.span())


_ASKS_WHEN = re.compile(
    r"(?:^|[.?!,] )\W{0,3}when\b(?! (?:i|you|we|they|he|she|it|the|a|an|my)\b)"
    r"|\b(?:how long|since when|(?:what|which) (?:date|day|time|week|month|year))\b"
    r"|\bhow many (?:days|weeks|months|years)\b"
    r"|\b(?:ו?מ?מתי|כמה (?:זמן|ימים|שבועות|חודשים|שנים)|ב?איז[הו] (?:תאריך|יום|שעה|חודש|שנה))\b",
    re.IGNORECASE,
)
_TIME_WORDS = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|weekend|(?:19|20)\d\d|\d\d?:\d\d"
    r"|(?:last|next|this|past) (?:night|morning|week|month|year|summer|winter|spring|fall|autumn)"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|days|weeks|months|years"
    r"|january|february|april|june|july|august|september|october|november|december|(?-i:March)"
    r"|in may|(?-i:May) \d\d?(?:st|nd|rd|th)?"
    r"|[וש]?מ?(?:אתמול|שלשום|אמש|אשתקד|מחר|מחרתיים|היום|השבוע|החודש|השנה|לאחרונה)"
    rf"|[וש]?[בלמ]?(?:{_any_of(*_DUALS)}|ימים|שבוע|שבועות|חודש|חודשים|שנה|שנים|שנת|יום {_WEEKDAY})"
    rf"|[וש]?[בל](?:{_any_of(*_MONTHS)}))\b",
    re.IGNORECASE,
)


def asks_when(text: str) -> bool:
    """Return whether the text asks when something happened, or for how long."""
    return bool(_ASKS_WHEN.search(text))


def mentions_time(text: str) -> bool:
    """Return whether the text has a word of time, and so may answer a question that asks when."""
    return bool(_TIME_WORDS.search(text))
