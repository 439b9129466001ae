"""When to ask again about a digest that is not signed. Signing follows the push, usually by seconds."""

FIRST_PAUSE_SECONDS = 1
OLDER_EVERY = 10  # poll intervals
LONG_AGO = 30  # tries, after which the pause has stopped growing


def pause_after(tries: int, poll_interval: float, *, is_awaited: bool) -> float:
    longest = poll_interval if is_awaited else poll_interval * OLDER_EVERY
    return min(FIRST_PAUSE_SECONDS * 2.0 ** (min(tries, LONG_AGO) - 1), longest)
