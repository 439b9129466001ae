"""Format 1 of the file, and every statement on it. These functions block, so they are called in a thread.

Each topic is a table, and a row's id is its offset. AUTOINCREMENT remembers the highest offset after its row has gone.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from sqlite3 import Connection

from tagwake.model.outcome import KEPT_FOR
from tagwake.topics import COMPACTED_TOPICS, Stored, Topic, Wanted, milliseconds

APPLICATION_ID = b"tagw"
FORMAT = 1
PAGE = 500  # rows in one statement

# These three are what the topics have on Kafka.
_COMPACTION_LAG = timedelta(days=3)
_TOMBSTONES_KEPT_FOR = timedelta(days=1)
_CONSUMERS_KEPT_FOR = timedelta(days=7)

TABLES = (*Topic, "consumers", "padding")
_COLUMNS = "offset INTEGER PRIMARY KEY AUTOINCREMENT, milliseconds INTEGER NOT NULL, key TEXT NOT NULL, value BLOB"
_STORED = "key, value, milliseconds, 0, offset"
SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};
PRAGMA user_version = {FORMAT};
CREATE TABLE triggers ({_COLUMNS}, UNIQUE (key));
CREATE TABLE facts ({_COLUMNS}, UNIQUE (key));
CREATE TABLE images ({_COLUMNS});
CREATE INDEX images_by_key ON images (key);
CREATE TABLE outcomes ({_COLUMNS});
CREATE INDEX outcomes_by_key ON outcomes (key);
CREATE INDEX outcomes_by_time ON outcomes (milliseconds);
CREATE TABLE consumers (name TEXT PRIMARY KEY, offset INTEGER NOT NULL, seen INTEGER NOT NULL);
CREATE TABLE padding (bytes BLOB);
"""


def ends(db: Connection) -> dict[Topic, int]:
    """Return the offset of each topic's next record."""
    highest = dict(db.execute("SELECT name, seq FROM sqlite_sequence"))
    return {topic: highest.get(topic, -1) + 1 for topic in Topic}


def write(db: Connection, records: Mapping[Topic, Sequence[Stored]], offsets: Mapping[str, int], now: datetime) -> None:
    """Write records and offsets in one transaction. In a topic whose keys are unique, a record replaces the last."""
    with db:
        for topic, stored in records.items():
            # Not executemany, which waits for the interpreter's lock after each row while the event loop is busy.
            for start in range(0, len(stored), PAGE):
                rows = [(each.offset, each.milliseconds, each.key, each.value) for each in stored[start : start + PAGE]]
                places = ", ".join(["(?, ?, ?, ?)"] * len(rows))
                db.execute(f"REPLACE INTO {topic} VALUES {places}", list(itertools.chain.from_iterable(rows)))
        for name, offset in offsets.items():
            db.execute("REPLACE INTO consumers VALUES (?, ?, ?)", (name, offset, milliseconds(now)))


def read(db: Connection, topic: Topic, start: int, limit: int = PAGE, *, since: int = 0) -> list[Stored]:
    # The plus keeps SQLite from the index by time, whose rows it would have to sort.
    query = f"SELECT {_STORED} FROM {topic} WHERE offset >= ? AND +milliseconds >= ? ORDER BY offset LIMIT ?"
    return list(map(Stored._make, db.execute(query, (start, since, limit))))


def read_outcomes(db: Connection, offsets: range, wanted: Wanted, since: int) -> list[Stored]:
    """Return a page of the wanted outcomes at these offsets, which may count down."""
    first, last = sorted((offsets[0], offsets[-1]))
    key, part = (text.encode(errors="replace").decode() for text in (wanted.key or "", wanted.key_part))  # surrogates
    rows = db.execute(
        f"SELECT {_STORED} FROM outcomes WHERE offset BETWEEN :first AND :last AND +milliseconds >= :since "
        f"AND {'instr(key, :part)' if wanted.key is None else 'key = :key'} "
        f"ORDER BY offset {'ASC' if offsets.step > 0 else 'DESC'} LIMIT {PAGE}",
        {"first": first, "last": last, "since": since, "key": key, "part": part},
    )
    return list(map(Stored._make, rows))


def first_outcome(db: Connection, since: int | None) -> int | None:
    """Return the lowest offset or, with `since`, the lowest from that time on.

    That need not be the earliest record's, since a clock can be set back.
    """
    by_time = "INDEXED BY outcomes_by_time WHERE milliseconds >= :since" if since else ""
    offset: int | None = db.execute(f"SELECT min(offset) FROM outcomes {by_time}", {"since": since}).fetchone()[0]
    return offset


def committed(db: Connection, name: str) -> int | None:
    row = db.execute("SELECT offset FROM consumers WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def compact(db: Connection, now: datetime, consumers: Collection[str]) -> None:
    """Drop replaced images, old tombstones, and the offsets of consumers that are long gone."""
    settled = milliseconds(now - _COMPACTION_LAG)
    with db:
        # Only a record that is itself past the lag replaces others: it may be a late event, which the sweep must see.
        db.execute(
            "DELETE FROM images WHERE offset IN ("
            "WITH lasts AS (SELECT key, max(offset) AS last FROM images WHERE milliseconds < ? GROUP BY key) "
            "SELECT offset FROM lasts JOIN images USING (key) WHERE offset < last)",
            (settled,),
        )
        for topic in COMPACTED_TOPICS:
            before = settled if topic is Topic.IMAGES else milliseconds(now - _TOMBSTONES_KEPT_FOR)
            db.execute(f"DELETE FROM {topic} WHERE milliseconds < ? AND value IS NULL", (before,))
        db.executemany(
            "UPDATE consumers SET seen = ? WHERE name = ?", [(milliseconds(now), each) for each in consumers]
        )
        db.execute("DELETE FROM consumers WHERE seen < ?", (milliseconds(now - _CONSUMERS_KEPT_FOR),))


def expire(db: Connection, now: datetime) -> bool:
    """Drop some of the outcomes that are too old, and return whether there may be more."""
    with db:
        dropped = db.execute(
            "DELETE FROM outcomes WHERE offset IN (SELECT offset FROM outcomes WHERE milliseconds < ? LIMIT ?)",
            (milliseconds(now - KEPT_FOR), PAGE),
        )
    return dropped.rowcount == PAGE


def drop_oldest(db: Connection) -> bool:
    """Drop a page of the oldest outcomes whatever their age, and note their time. False if there were none."""
    oldest = f"SELECT offset, milliseconds FROM outcomes ORDER BY offset LIMIT {PAGE}"
    last, time = db.execute(f"SELECT max(offset), max(milliseconds) FROM ({oldest})").fetchone()
    if last is None:
        return False
    time = max(time, dropped_until(db) or 0)
    with db:
        db.execute("DELETE FROM outcomes WHERE offset <= ?", (last,))
        db.execute("CREATE TABLE IF NOT EXISTS dropped (until INTEGER NOT NULL)")
        db.execute("REPLACE INTO dropped (rowid, until) VALUES (1, ?)", (time,))
    return True


def dropped_until(db: Connection) -> int | None:
    """Return the time of the last outcome that was dropped for room. Its table exists only once one has been."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'dropped'").fetchone():
        return None
    return int(db.execute("SELECT until FROM dropped").fetchone()[0])


def size(db: Connection) -> int:
    return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])


def room_within(db: Connection, limit: int) -> int:
    """Return the bytes that the file can take without growing past the limit."""
    (free,) = db.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size").fetchone()
    return int(free) + max(limit - size(db), 0)


def checkpoint(db: Connection) -> None:
    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def try_room(db: Connection, size: int) -> None:
    """Fail unless the file can take that many bytes, which are then free for records."""
    checkpoint(db)
    with db:
        db.execute("REPLACE INTO padding (rowid, bytes) VALUES (1, randomblob(?))", (size,))
    with db:
        db.execute("DELETE FROM padding")
