"""A folder that cannot be used gets one line with the way out, and stays as it is."""

import errno
import os
import resource
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.topics import Topic
from tagwake.topics.sqlite.folder import DiskFull, explained
from tagwake.topics.sqlite.log import SqliteLog
from tagwake_cli.commands.services import RunFlags
from tests.integration.journals import scanned
from tests.unit.topics.sqlite.support import numbered, query, reading, records_of
from tools.sandbox.process import execute

PAGE = 4096


@pytest.fixture
async def file(tmp_path):
    async with SqliteLog.open(tmp_path / "data") as log:
        await log.outcomes.append(numbered(500, b"x" * 500))
    return tmp_path / "data/tagwake.db"


def contents(folder):
    """The -shm file is only an index of the WAL, and an empty WAL says nothing."""
    files = (each for each in folder.iterdir() if each.stat().st_size and not each.name.endswith("-shm"))
    return {each.name: each.read_bytes() for each in files}


async def refusal(folder):
    with pytest.raises(TagwakeError) as caught:
        async with SqliteLog.open(folder):
            pass
    assert ("\n" in str(caught.value), "; " in str(caught.value)) == (False, True)
    return str(caught.value)


def spoil_page(file):
    with file.open("r+b") as opened:
        opened.seek(40 * PAGE)
        opened.write(b"\xff" * PAGE * 3)


def make_foreign(file):
    file.unlink()
    query(file.parent, "CREATE TABLE mine (text)")


FAULTS = {
    "text": (lambda file: file.write_text("my notes\n" * 100), "is damaged (it is not an SQLite file)"),
    "empty": (lambda file: os.truncate(file, 0), "is damaged"),
    "half": (lambda file: os.truncate(file, 30 * PAGE), "is damaged"),
    "last bytes": (lambda file: os.truncate(file, file.stat().st_size - 10), "is damaged"),
    "bad page": (spoil_page, "is damaged"),
    "only a wal": (lambda file: file.rename(f"{file}-wal"), "is damaged (it is missing"),
    "no table": (lambda file: query(file.parent, "DROP TABLE images"), "is damaged"),
    "foreign": (make_foreign, "is another program's database"),
    "newer": (lambda file: query(file.parent, "PRAGMA user_version = 2"), "has format 2"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_file_that_cannot_be_trusted_is_left_as_it_is(file, fault):
    spoil, words = FAULTS[fault]
    spoil(file)
    before = contents(file.parent)
    assert f"{file} {words}" in await refusal(file.parent)
    assert contents(file.parent) == before
    for each in file.parent.glob("tagwake.db*"):
        each.unlink()
    async with SqliteLog.open(file.parent) as log:
        assert await scanned(log.outcomes) == []


@pytest.mark.parametrize("fault", ["bad page", "newer"])
async def test_the_wal_of_a_killed_process_is_not_moved_into_such_a_file(file, tmp_path, fault):
    async with SqliteLog.open(file.parent) as log:
        await log.append(Topic.IMAGES, numbered(5))
        if fault == "newer":
            query(file.parent, "PRAGMA user_version = 2")
        killed = shutil.copytree(file.parent, tmp_path / "killed")
    if fault == "bad page":
        spoil_page(killed / file.name)
    before = contents(killed)
    assert FAULTS[fault][1] in await refusal(killed)
    assert (contents(killed), len(before)) == (before, 3)


async def test_damage_that_shows_later_ends_the_readers_and_all_writing(file):
    async with SqliteLog.open(file.parent) as log, reading(log, Topic.IMAGES) as live:
        await log.append(Topic.IMAGES, numbered(5))
        spoil_page(file)
        before = contents(file.parent)
        for use in (scanned(log.outcomes), live.task, log.append(Topic.IMAGES, numbered(1))):
            with pytest.raises(TagwakeError, match="is damaged"):
                await use
    assert contents(file.parent) == before


async def test_a_folder_that_is_in_use_is_refused_and_its_owner_goes_on(file):
    async with SqliteLog.open(file.parent) as log:
        assert "another tagwake is using" in await refusal(file.parent)
        await log.append(Topic.IMAGES, numbered(1))


@pytest.mark.parametrize("below", ["", "below"])
async def test_a_file_is_no_folder(file, below):
    before = contents(file.parent)
    assert "is not a folder" in await refusal(file / below)
    assert contents(file.parent) == before


@pytest.mark.parametrize("is_new", [True, False])
async def test_a_read_only_folder_is_refused(file, is_new):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as name:  # which, unlike pytest's own, another user can reach
        folder = Path(name)
        if not is_new:
            Path(shutil.copy(file, folder)).chmod(0o444)
        folder.chmod(0o555)
        before = contents(folder)
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            line = await refusal(folder)
        finally:
            os.seteuid(user)
        assert (f"cannot write in {folder} (Permission denied)" in line, contents(folder)) == (True, before)


async def test_the_files_are_private_whatever_the_folder_is_called(tmp_path):
    folder = tmp_path / "a b?mode=ro#%41"
    async with SqliteLog.open(folder) as log:
        await log.append(Topic.IMAGES, numbered(1))
        modes = [stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.iterdir())]
    assert modes == [0o700, *[0o600] * 5]


@pytest.mark.parametrize("is_new", [True, False])
async def test_a_start_without_room_spoils_nothing(file, is_new):
    folder, limits = file.parent / ("new" if is_new else ""), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = file.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        line = await refusal(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("room" in line, file.read_bytes()) == (True, before)
    async with SqliteLog.open(folder) as log:
        assert len(await scanned(log.outcomes)) == (0 if is_new else 500)


@pytest.mark.parametrize(
    ("number", "kind", "words"),
    [(errno.EROFS, Unavailable, "cannot write in"), (errno.ENOSPC, DiskFull, "is full")],
)
def test_the_systems_errors_name_the_folder_and_the_cause(tmp_path, number, kind, words):
    error = explained(tmp_path / "tagwake.db", OSError(number, os.strerror(number)))
    assert (type(error), words in str(error), str(tmp_path) in str(error)) == (kind, True, True)


async def test_a_backup_of_a_running_log_opens_as_the_log_did(file, tmp_path):
    (restored := tmp_path / "restored").mkdir()
    async with SqliteLog.open(file.parent) as log:
        await log.append(Topic.IMAGES, numbered(5))
        query(file.parent, f"VACUUM INTO '{restored / file.name}'")
        images = await records_of(log, Topic.IMAGES)
    async with SqliteLog.open(restored) as log:
        await log.append(Topic.IMAGES, numbered(1))
        *old, new = await records_of(log, Topic.IMAGES)
        assert (old, new.offset, len(await scanned(log.outcomes))) == (images, 5, 500)
        assert query(restored, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"brokers": ("127.0.0.1:1",)}, "only one"),
        ({"in_memory": True}, "only one"),
        ({"dry_run": True}, "--dry-run"),
        ({"data_dir": ""}, "empty"),
    ],
)
def test_flags_that_do_not_go_with_a_folder_are_refused(flags, words):
    with pytest.raises(BadInput, match=words):
        RunFlags.checked({"data_dir": "data"} | flags)


async def test_sqlite_is_not_loaded_before_it_is_needed():
    code = "import sys, tagwake_cli.commands.services; print('sqlite3' in sys.modules)"
    assert (await execute(sys.executable, "-c", code)).out == "False\n"
