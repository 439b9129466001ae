import random
from datetime import UTC, datetime, timedelta

import pytest

from tagwake.errors import BadInput
from tagwake.rules.gates.window_syntax import parse_windows

QUARTER = timedelta(minutes=15)
# Berlin skips 02:00-03:00 on Sunday 30 March 2025 and repeats it on Sunday 26 October, both at 01:00 UTC.
SPRING, AUTUMN = "2025-03-30T00:00", "2025-10-26T00:00"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def window(text):
    return parse_windows([text])[0]


@pytest.mark.parametrize(
    ("text", "now", "opens"),
    [
        ("Mon-Thu 09:00-16:00", "2025-01-02T15:59:59", None),
        ("Mon-Thu 09:00-16:00", "2025-01-02T16:00", "2025-01-06T09:00"),
        ("Fri 22:00-06:00", "2025-01-03T05:00", "2025-01-03T22:00"),
        ("Fri 22:00-06:00", "2025-01-04T05:59", None),
        ("Fri 22:00-06:00", "2025-01-04T22:00", "2025-01-10T22:00"),
        ("Sun 22:00-06:00", "2025-01-06T00:00", None),
        ("Sun 22:00-00:00", "2025-01-06T00:00", "2025-01-12T22:00"),
        ("Fri 18:00-Mon 06:00", "2025-01-03T17:59", "2025-01-03T18:00"),
        ("Fri 18:00-Mon 06:00", "2025-01-05T12:00", None),
        ("friday 6pm to monday 6am", "2025-01-06T05:59", None),
        ("Fri 18:00 - Mon 06:00 Europe/Berlin", "2025-01-06T05:00", "2025-01-10T17:00"),
        ("Fri 18:00-Mon 06:00 Europe/Berlin", "2025-03-31T04:00", "2025-04-04T16:00"),
        ("Fri 18:00-Fri 06:00", "2025-01-03T05:59", None),
        ("Fri 18:00-Fri 06:00", "2025-01-03T06:00", "2025-01-03T18:00"),
        ("Fri 09:00-Fri 17:00", "2025-01-04T12:00", "2025-01-10T09:00"),
        ("Mon 00:00-Thu 24:00", "2025-01-02T23:59", None),
        ("Sat-Mon", "2025-01-06T23:59:59", None),
        ("Sat-Mon", "2025-01-07T00:00", "2025-01-11T00:00"),
        ("Mon 08:00-09:00 Pacific/Auckland", "2025-01-05T18:00", "2025-01-05T19:00"),
        ("Sun 02:15-02:45 Europe/Berlin", SPRING, "2025-04-06T00:15"),
    ],
)
def test_a_window_is_open_or_says_when_it_opens(text, now, opens):
    assert window(text).is_open(utc(now)) == (opens is None)
    assert opens is None or window(text).next_opening(utc(now)) == utc(opens)


@pytest.mark.parametrize(
    ("night", "hours", "quarters"),
    [
        # One character for each quarter of an hour, from 00:00 to 03:00 UTC.
        (SPRING, "02:30-04:00", "....####...."),
        (SPRING, "01:30-02:30", "..##........"),
        (SPRING, "02:15-02:45", "............"),
        (SPRING, "01:30-03:30", "..####......"),
        (AUTUMN, "02:30-03:30", "..##..####.."),
        (AUTUMN, "01:30-02:30", "##..##......"),
        (AUTUMN, "02:15-02:45", ".##..##....."),
        (AUTUMN, "01:30-03:30", "##########.."),
    ],
)
def test_when_the_clocks_change_a_window_goes_by_the_clock_on_the_wall(night, hours, quarters):
    berlin, times = window(f"Sun {hours} Europe/Berlin"), [utc(night) + QUARTER * n for n in range(12)]
    assert "".join("#" if berlin.is_open(each) else "." for each in times) == quarters
    for number, now in enumerate(times):
        if quarters[number] == "." and "#" in quarters[number:]:
            assert berlin.next_opening(now) == times[quarters.index("#", number)]


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2025-03-30T01:00"),
        ("Europe/Berlin", "2025-10-26T01:00"),
        ("America/Santiago", "2024-04-07T03:00"),  # midnight goes back to 23:00
        ("America/Santiago", "2024-09-08T04:00"),  # midnight is skipped
        ("America/Havana", "2024-11-03T05:00"),  # midnight comes twice
        ("America/Nuuk", "2024-03-31T01:00"),  # the day's last hour is skipped
        ("Australia/Lord_Howe", "2025-04-05T15:00"),  # by half an hour
        ("Pacific/Apia", "2011-12-30T10:00"),  # a whole Friday is skipped
    ],
)
def test_the_next_opening_is_the_first_open_moment(zone, change):
    chance, checked = random.Random(change), 0
    for _ in range(120):
        days = ",".join(chance.sample(["Fri", "Sat", "Sun", "Mon"], chance.randint(1, 4)))
        start, end = (f"{n // 4 % 24:02}:{n % 4 * 15:02}" for n in chance.sample(range(-8, 16), 2))
        each, quarter = window(f"{days} {start}-{end} {zone}"), utc(change) + QUARTER * chance.randint(-16, 8)
        now = quarter + QUARTER * chance.choice([0, chance.random()])
        if not each.is_open(now):
            while not each.is_open(quarter):
                quarter += QUARTER
            assert each.next_opening(now) == quarter, (each.text, now)
            checked += 1
    assert checked > 30


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Mon 9-Fri 5", "two ways"),
        ("Fri 6pm-Mon 06:00", "two ways"),
        ("Fri 18:00-Fri 18:00", "ends when it starts"),
        ("Fri 18:00-Mon 25:00", "not from 00:00 to 24:00"),
        ("Fri 18:00-Moon 06:00", "is not a day"),
        ("Fri 18:00-Mon", "is not a window"),
    ],
)
def test_an_unclear_window_across_days_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        window(text)
