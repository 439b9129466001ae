"""The folder of --data-dir: its lock, and a file that is only written once it is known to be sound and tagwake's."""

import contextlib
import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from tagwake.errors import TagwakeError, Unavailable
from tagwake.topics.sqlite.tables import APPLICATION_ID, FORMAT, SCHEMA, TABLES

FILE = "tagwake.db"
_LOCK = "tagwake.lock"
_MAGIC = b"SQLite format 3\0"
_MAX_IDLE_WAL_BYTES = 2**24


class Damaged(TagwakeError):
    """The file cannot be trusted, so nothing more is written to it."""

    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(
            f"{file} is damaged ({cause}), and is left as it is; "
            f"restore a backup, or move {FILE}* out of the folder to start empty"
        )


class DiskFull(Unavailable):
    """The only failure of a write that dropping history can mend."""


def explained(file: Path, error: OSError | sqlite3.Error) -> TagwakeError:
    """Return our error for a failure of the disk or of SQLite: one line, with the way out."""
    folder = file.parent
    if isinstance(error, OSError):
        cause, is_full = error.strerror, error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        is_denied = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
        if error.errno in (errno.EEXIST, errno.ENOTDIR):
            return TagwakeError(f"{folder} is not a folder; give --data-dir a folder, or a path where one can be made")
    else:
        cause, code = str(error), getattr(error, "sqlite_errorcode", 0) & 0xFF
        is_full, is_denied = code == sqlite3.SQLITE_FULL, code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return Damaged(file, cause)
        if code == sqlite3.SQLITE_BUSY:
            return Unavailable(f"another program has locked {file}; close that program")
    if is_full:
        return DiskFull(f"the disk of {folder} is full; make room there, or enlarge the volume")
    if is_denied:
        return Unavailable(
            f"cannot write in {folder} ({cause}); let user {os.geteuid()} write there, or choose another --data-dir"
        )
    return Unavailable(f"cannot use {file} ({cause}); check that its disk works and has room")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, or raise BlockingIOError. The kernel drops it when the process ends, however it ends."""
    lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(lock)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Lock the folder for this process, and yield its checked file."""
    file = folder / FILE
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locked(folder))
            if not os.path.lexists(file):
                _create(file)
            _check(file)
        except BlockingIOError:
            raise TagwakeError(f"another tagwake is using {folder}; stop it, or choose another --data-dir") from None
        except (OSError, sqlite3.Error) as error:
            raise explained(file, error) from None
        yield file


def connect(file: Path, *, writes: bool) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{file.absolute().as_uri()}?mode={'rw' if writes else 'ro'}",
        uri=True,
        timeout=2,
        check_same_thread=False,
        cached_statements=16,  # each size of batch is a statement, and large ones take much memory
    )
    try:
        db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
            f"PRAGMA journal_size_limit = {_MAX_IDLE_WAL_BYTES}; SELECT count(*) FROM sqlite_master;"
        )
        if writes:
            db.execute("PRAGMA journal_mode = WAL").fetchall()  # a restored backup is not in that mode
    except sqlite3.Error:
        db.close()
        raise
    return db


def _create(file: Path) -> None:
    """Create the file under another name, and rename it.

    So a crash leaves no half of a file, and an empty one is known as damage.
    """
    if Path(f"{file}-wal").exists():
        raise Damaged(file, f"it is missing, but {FILE}-wal is there")
    draft = file.with_name(f"{FILE}.new")
    for leftover in file.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    draft.touch(mode=0o600)  # SQLite gives its other files the same mode
    with contextlib.closing(connect(draft, writes=True)) as db:
        db.executescript(f"BEGIN; {SCHEMA} COMMIT; PRAGMA wal_checkpoint(TRUNCATE);")
    draft.rename(file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _check(file: Path) -> None:
    """Raise unless the file is tagwake's, whole, and of a format that this version reads."""
    # SQLite may write to a file that it only opens, so someone else's is told by its header.
    with file.open("r+b") as opened:
        header = opened.read(100)
    if len(header) < 100 or not header.startswith(_MAGIC):
        raise Damaged(file, "it is not an SQLite file")
    if header[68:72] != APPLICATION_ID:
        raise TagwakeError(f"{file} is another program's database; move it away, or choose another --data-dir")
    with contextlib.closing(connect(file, writes=False)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise TagwakeError(
                f"{file} has format {version}, and this tagwake reads format {FORMAT}; "
                "run the newer tagwake that wrote it, or choose another --data-dir"
            )
        (page_size,) = db.execute("PRAGMA page_size").fetchone()
        # SQLite reads the missing end of a page as zeros. A checkpoint that ran out of room is finished from the WAL.
        wal = Path(f"{file}-wal")
        if file.stat().st_size % page_size and not (wal.exists() and wal.stat().st_size):
            raise Damaged(file, "its end is missing")
        (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise Damaged(file, verdict.splitlines()[-1])
        db.execute(f"SELECT 1 FROM {', '.join(TABLES)} LIMIT 0")
