from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.intent.language.message import prepare
from gateway.intent.times import read_time


def read(text):
    return read_time(prepare(text, datetime.now(ZoneInfo("Europe/Lisbon"))))


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        ("What time is it?", "Europe/Lisbon"),
        ("what's today's date", "Europe/Lisbon"),
        ("what time is it in Tokyo right now", "Asia/Tokyo"),
        ("current time in new york", "America/New_York"),
        ("time in São Paulo", "America/Sao_Paulo"),
        ("what's the time in India", "Asia/Kolkata"),
        ("time in Europe/Paris", "Europe/Paris"),
    ],
)
def test_the_time_is_asked_for_in_a_zone(text, zone):
    intent = read(text)

    assert (intent.name, intent.tool, intent.arguments) == ("time", "current_time", {"timezone": zone})


@pytest.mark.parametrize(
    ("text", "time", "source", "target"),
    [
        ("convert 3pm London to Tokyo", "15:00", "Europe/London", "Asia/Tokyo"),
        ("what is 12:30 am in Seoul", "00:30", "Europe/Lisbon", "Asia/Seoul"),
        ("9am PST to CET", "09:00", "America/Los_Angeles", "Europe/Paris"),
        ("noon in Seoul", "12:00", "Europe/Lisbon", "Asia/Seoul"),
        ("what's 14:00 UTC in my time", "14:00", "UTC", "Europe/Lisbon"),
    ],
)
def test_a_time_is_converted_between_zones(text, time, source, target):
    assert read(text).arguments == {"time": time, "from_timezone": source, "to_timezone": target}


@pytest.mark.parametrize(
    "text", ["what time is it in Australia", "time in Georgia", "what time is the meeting", "what is 25:00 in Oslo"]
)
def test_an_unclear_place_or_another_question_is_left_alone(text):
    assert read(text) is None
