"""The periods that English and Hebrew words name."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from conversations.search import periods

pytestmark = [pytest.mark.quick, pytest.mark.any_database]

ISRAEL = ZoneInfo("Asia/Jerusalem")
# A Wednesday. In UTC it is still Tuesday.
NOW = datetime(2024, 6, 12, 1, 30, tzinfo=ISRAEL)

# The first and the last day of a period, and the ways to say it.
NAMED = {
    "2024-06-12 2024-06-12": ["today", "this morning", "היום", "הבוקר"],
    "2024-06-11 2024-06-11": ["Yesterday", "yesterday's", "אתמול", "ומאתמול", "ביום שלישי שעבר"],
    "2024-06-11 2024-06-12": [
        "last night",
        "אמש",
        "since yesterday",
        "an hour ago",
        "לפני שעתיים",
        "מאז אתמול",
    ],
    "2024-06-10 2024-06-10": ["the day before yesterday", "שלשום", "on Monday", "ביום שני"],
    "2024-06-05 2024-06-05": ["last Wednesday", "ברביעי שעבר"],
    "2024-06-10 2024-06-16": ["this week"],
    "2024-06-09 2024-06-15": ["השבוע", "בשבוע הזה"],
    "2024-06-03 2024-06-09": ["last week"],
    "2024-06-02 2024-06-08": ["בשבוע שעבר", "שבוע שעבר", "משבוע \u200fשעבר"],
    "2024-06-08 2024-06-09": ["last weekend", "over the weekend"],
    "2024-06-07 2024-06-08": ["בסוף השבוע שעבר", 'בסופ"ש'],
    "2024-05-01 2024-05-31": ["last month", "בחודש שעבר", "in may", "במאי", "בחודש מאי"],
    "2023-01-01 2023-12-31": ["last year", "in 2023", "אשתקד", "בשנה שעברה", "ב־2023", "בשנת 2023"],
    "2024-06-08 2024-06-10": ["3 days ago", "three days ago", "לפני שלושה ימים", "לפני 3 ימים"],
    "2024-06-10 2024-06-12": ["a day ago", "לפני יום אחד"],
    "2024-06-09 2024-06-11": ["לפני יומיים"],
    "2024-06-06 2024-06-11": ["a few days ago", "לפני כמה ימים"],
    "2024-06-01 2024-06-09": ["a week ago", "לפני שבוע", "מלפני כשבוע"],
    "2024-05-24 2024-06-03": ["two weeks ago", "לפני שבועיים"],
    "2024-05-16 2024-06-04": ["a couple of weeks ago"],
    "2024-03-23 2024-05-04": ["לפני חודשיים"],
    "2024-02-19 2024-04-07": ["three months ago", "לפני שלושה חודשים", "לפני כ-3 חודשים"],
    "2023-08-25 2024-03-31": ["half a year ago", "לפני חצי שנה"],
    "2024-06-05 2024-06-12": ["in the last 7 days", "the past week", "בשבוע האחרון"],
    "2024-06-07 2024-06-12": ["the last few days", "בימים האחרונים", "בחמשת הימים האחרונים"],
    "2024-05-29 2024-06-12": ["the last two weeks", "בשבועיים האחרונים"],
    "2024-03-01 2024-03-31": ["in March", "mid-March", "last March", "במרץ", "שבמרץ"],
    "2024-03-01 2024-06-12": ["since March", "מאז מרץ"],
    "2024-06-01 2024-06-30": ["in June", "this month", "החודש"],
    "2023-06-01 2023-06-30": ["last June", "ביוני שעבר", "in June last year"],
    "2023-12-01 2023-12-31": ["in December", "בדצמבר"],
    "2023-03-01 2023-03-31": ["March 2023", "in March, 2023", "במרץ 2023", "מרץ אשתקד"],
    "2023-05-08 2023-05-08": [
        *["8 May 2023", "on 8th of May, 2023", "May 8, 2023", "2023-05-08", "8.5.2023"],
        *["8/5/2023", "8/5/23", "2023/05/08", "ב-8 במאי 2023", "ב-8.5.2023"],
    ],
    "2024-05-08 2024-05-08": ["May 8th", "on may 8", "8 May", "ב-8 במאי", "ה-8 למאי"],
    "2023-06-13 2023-06-13": ["June 13"],
    "2023-08-01 2023-08-07": ["the first week of August 2023", "בשבוע הראשון של אוגוסט 2023"],
    "2023-08-25 2023-08-31": ["in the last week of August 2023", "בשבוע האחרון של אוגוסט"],
}
NO_PERIOD = [
    *["you may", "this may help", "step 2 may fail", "march forward", "in May's car"],
    *["port 2023", "localhost:2023", "in 2000 ms", "ב-2000 שקל", "in 2,023 cases", "1/2"],
    *["Python 3.11.2", "v1.2.2023", "version 1.2.2023", "גרסה 1.2.2023", "10.1.1.2023"],
    *["gpt-4o-2024-05-13", "date.today()", "today_total", "the last week of the course"],
    *["the day before the launch", "next Tuesday", "on Tuesday next week", "in 2030"],
    *["פתרון שני", "סדר היום", "כל היום", "ראש השנה", "השבוע הבא", "ביום שלישי הבא"],
    *["דיברתי עם יוני", "לפני יום ההולדת", "היום הראשון בעבודה", "בשני מקרים", "לפני שנים"],
    *["31 February 2023", "0000-01-01", "99.99.2023", "99999999 days ago", "ın aprıl", ""],
]


def days_of(period):
    return f"{period.first_day} {period.last_day}"


def test_words_name_their_period_and_are_located_in_the_text():
    for days, wordings in NAMED.items():
        for wording in wordings:
            text = f"what was said {wording}, Dana?"
            period = periods.find(text, NOW)
            assert period, wording
            assert days_of(period) == days, wording
            assert text[slice(*period.span)] == wording


def test_words_that_only_look_like_dates_name_no_period():
    assert [text for text in NO_PERIOD if periods.find(text, NOW)] == []


@pytest.mark.parametrize(("month", "day", "hours"), [(3, 30, 23), (10, 28, 25)])
def test_a_day_runs_from_midnight_to_midnight_when_the_clocks_change(month, day, hours):
    period = periods.find("אתמול", datetime(2024, month, day, 12, tzinfo=ISRAEL))
    assert period.end.astimezone(UTC) - period.start.astimezone(UTC) == timedelta(hours=hours)


def test_any_text_gives_nothing_or_a_period_that_has_begun():
    chance = random.Random(13)
    wordings = [*NO_PERIOD, *(wording for group in NAMED.values() for wording in group)]
    pieces = [*wordings, *" ".join(wordings).split(), "0", "999", "29", "Feb", "years", "\x00", "٣"]
    zones = [ISRAEL, UTC, ZoneInfo("America/Santiago"), ZoneInfo("Pacific/Kiritimati")]
    for _ in range(2_000):
        text = chance.choice(" \n-").join(chance.choices(pieces, k=chance.randint(1, 4)))
        now = (NOW + timedelta(hours=chance.randrange(40_000))).astimezone(chance.choice(zones))
        if period := periods.find(text, now):
            assert period.start < period.end, text
            assert period.start.date() <= now.date(), text
            assert period.start.astimezone(UTC) < period.end.astimezone(UTC), text
            assert text[slice(*period.span)].strip(), text


def test_a_question_that_asks_when_is_told_from_other_uses_of_the_word():
    asking = ["When did we move?", "So, when was it?", "How long ago?", "מתי עברנו?", "באיזו שנה?"]
    others = ["When I run it, it fails", "Tell me when done", "מה מתים לדעת", "Where is it?"]
    assert [text for text in asking + others if periods.asks_when(text)] == asking


def test_a_mention_of_time_is_noticed():
    timed = ["We met last Friday", "in 2019", "for three years", "נפגשנו לפני שבועיים", "ומחר"]
    others = ["You may march on", "פתרון שני", "port 8080"]
    assert [text for text in timed + others if periods.mentions_time(text)] == timed
