import time
from datetime import UTC, datetime

import pytest

from tagwake.errors import BadInput
from tagwake_cli.times import parse_past_time, parse_time

NOW = datetime(2030, 1, 1, 23, 30, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "utc", "zone"),
    [
        ("2030-01-07", "2030-01-07 05:00", "EST (-0500), this machine's time zone"),
        ("2030/7/1  9:00", "2030-07-01 13:00", "EDT (-0400), this machine's time zone"),
        ("2030-01-07T09:00:00.000Z", "2030-01-07 09:00", "UTC"),
        ("2030-01-07T09:00:00+05:30", "2030-01-07 03:30", "UTC+05:30"),
        ("2030-01-07 09:00 -0800", "2030-01-07 17:00", "UTC-08:00"),
        ("2030-01-07 09:00 UTC+2", "2030-01-07 07:00", "UTC+02:00"),
        ("2030-01-07 europe/berlin", "2030-01-06 23:00", "Europe/Berlin"),
        ("2030-01-07 9:00 America/Lima", "2030-01-07 14:00", "America/Lima"),
        ("Tomorrow 9am Europe/Berlin", "2030-01-03 08:00", "Europe/Berlin"),
        ("7:30 PM", "2030-01-02 00:30", "this machine's time zone"),
        ("2030-10-27 02:30 Europe/Berlin", "2030-10-27 01:30", "Europe/Berlin"),
        ("2030-03-31 02:30 Europe/Berlin", "2030-03-31 01:30", "Europe/Berlin"),
    ],
)
def test_a_time_is_read_as_meant_and_names_its_zone(text, utc, zone):
    moment, reading = parse_time(text, NOW)
    assert (f"{moment:%F %H:%M}", reading[-len(zone) :]) == (utc, zone)


@pytest.mark.parametrize(
    "text",
    [
        *("", "soon", "48h", "01/02/2030", "2030-02-30", "2030-01-07 25:00", "2030-01-07 9", "13pm"),
        *("2030-01-07 Mars/Base", "2030-01-07 9:00+24", "9999-12-31 23:59 -12", "0001-01-01 0:00+12"),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(BadInput, match="is not a time"):
        parse_time(text, NOW)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        *((text, "2029-12-25 23:30") for text in ("7d", "-7d", "7 days ago", " 1W ", "6d 24h")),
        ("now", "2030-01-01 23:30"),
        ("90m", "2030-01-01 22:00"),
        ("9am", "2030-01-01 14:00"),
        ("yesterday", "2029-12-31 05:00"),
        ("last Tuesday", "2029-12-25 05:00"),
        ("mon 14:00 UTC", "2029-12-31 14:00"),
        ("tuesday 14:00 Europe/Berlin", "2030-01-01 13:00"),  # it is Wednesday there
        ("Tue 2029-12-25 09:00:00 UTC", "2029-12-25 09:00"),
        ("2029-10-28 02:30+02:00", "2029-10-28 00:30"),
    ],
)
def test_a_past_time_is_read_as_meant(text, utc):
    assert f"{parse_past_time(text, NOW)[0]:%F %H:%M}" == utc


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7", "has no unit"),
        ("3M", "minutes or months"),
        ("4 Mar 2029", "names its month"),
        ("3 months", "not a duration"),
        ("01/02/2029", "its day or its month first"),
        ("1.2.2029 9:00", "its day or its month first"),
        ("2029-10-28 02:30 Europe/Berlin", "the clocks change"),
        ("2029-03-25 02:30 Europe/Berlin", "the clocks change"),
        ("7pm", "has not come yet"),
        ("tuesday Moon/Base", "not a time zone"),
        ("", "is not a time such as 7d"),
    ],
)
def test_a_past_time_that_is_unclear_names_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_past_time(text, NOW)
