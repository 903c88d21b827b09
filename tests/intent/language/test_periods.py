from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.intent.language.message import prepare
from gateway.intent.language.periods import read_periods

# A Wednesday, three days after the clocks went forward.
NOW = datetime(2026, 4, 1, 9, 30, tzinfo=ZoneInfo("Europe/Berlin"))


def readings(text, **options):
    message = prepare(text, NOW)
    return {str(period) for end, period in read_periods(message, 0, **options) if end == len(message.words)}


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("today", "on 1 Apr 2026"),
        ("from yesterday", "on 31 Mar 2026"),
        ("this week", "30 Mar to 5 Apr 2026"),
        ("last week", "23 to 29 Mar 2026"),
        ("in the last week", "25 Mar 2026 09:30 to 1 Apr 2026"),
        ("in the past 2 hours", "1 Apr 2026 07:30 to 1 Apr 2026 09:30"),
        ("in the next 3 days", "1 to 4 Apr 2026"),
        ("last month", "in Mar 2026"),
        ("last quarter", "1 Jan to 31 Mar 2026"),
        ("in Q4", "1 Oct to 31 Dec 2025"),
        ("in June", "in Jun 2025"),
        ("during 2024", "in 2024"),
        ("on March 3rd, 2025", "on 3 Mar 2025"),
        ("on 2024-02-29", "on 29 Feb 2024"),
        ("last Wednesday", "on 25 Mar 2026"),
        ("two days ago", "on 30 Mar 2026"),
        ("since Friday", "since 27 Mar 2026"),
        ("after 2024", "since 1 Jan 2025"),
        ("before 2024", "before 1 Jan 2024"),
        ("until 5 January", "before 6 Jan 2026"),
        ("between November and February 2024", "1 Nov 2023 to 29 Feb 2024"),
        ("from 2019 to 2021", "1 Jan 2019 to 31 Dec 2021"),
        ("in the last couple of weeks", "18 Mar 2026 09:30 to 1 Apr 2026"),
        ("within 3 days", "29 Mar 2026 09:30 to 1 Apr 2026"),
        ("since the start of the year", "since 1 Jan 2026"),
        ("before the end of the month", "before 1 May 2026"),
        ("by the end of last month", "before 1 Apr 2026"),
        ("on 25/03/2026", "on 25 Mar 2026"),
        ("on 3/25/2026", "on 25 Mar 2026"),
        ("on 2026/03/04", "on 4 Mar 2026"),
        ("on 4.3.2026", "on 4 Mar 2026"),
        ("more than a month ago", "before 1 Mar 2026 09:30"),
    ],
)
def test_a_period_has_one_reading(text, meant):
    assert readings(text) == {meant}


def test_a_due_date_looks_ahead():
    assert readings("in June", ahead=True) == {"in Jun 2026"}
    assert readings("on Friday", ahead=True) == {"on 3 Apr 2026"}
    assert readings("within a week", ahead=True) == {"1 to 8 Apr 2026"}


@pytest.mark.parametrize(
    "text", ["03/04/2026", "on 2025-02-29", "from 2021 to 2019", "last 99999 years", "next Friday"]
)
def test_unclear_or_impossible_dates_are_not_read(text):
    assert readings(text) == set()
