"""A file that a release wrote must open in every later one."""

import shutil
from datetime import UTC, datetime

from tagwake.topics import Record, Topic
from tagwake.topics.facts import FactView
from tagwake.topics.sqlite.log import SqliteLog
from tagwake.topics.views import EntryView, TagView
from tagwake.wire.outcomes import decode_outcome
from tests.integration.journals import scanned
from tests.support import ROOT
from tests.unit.topics.sqlite.support import records_of
from tools.sandbox.clock import MovableClock

WRITTEN = datetime(2026, 1, 1, tzinfo=UTC)


async def test_a_file_of_format_1_opens_whole_and_goes_on_from_its_offsets(tmp_path):
    shutil.copy(ROOT / "tests/data/formats/v1-data-dir/tagwake.db", tmp_path)
    views = entries, tags, facts = EntryView(), TagView(), FactView()
    async with SqliteLog.open(tmp_path, MovableClock(WRITTEN)) as log:
        for topic, view in zip((Topic.TRIGGERS, Topic.IMAGES, Topic.FACTS), views, strict=True):
            view.apply(records := await records_of(log, topic))
            assert {each.milliseconds for each in records} == {WRITTEN.timestamp() * 1000}
            await log.append(topic, [Record("next", b"")])
            assert (await records_of(log, topic))[-1].offset == 3
        outcomes = await scanned(log.outcomes)
        async with log.outcomes.consumer("chat") as consumer:
            assert await consumer.fetch(10) == outcomes[2:]
    assert [decode_outcome(each.value).type for each in outcomes] == ["updated", "healthy", "updated"]
    assert (len(entries.cache.entries), entries.unreadable, len(facts.facts.known)) == (1, {}, 3)
    assert (len(list(tags.table)), len(tags.table.problems())) == (2, 1)
