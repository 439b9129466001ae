"""The commands of the page on pipelines print what it shows."""

import pytest

from tests.integration.pages import check, steps
from tools.playground.commands import write_activate
from tools.playground.servers import Playground
from tools.playground.terminal import Terminal


@pytest.mark.pipeline
async def test_the_page_on_pipelines_is_true(sandbox):
    playground = await Playground.start(sandbox, with_prometheus=True)
    terminal = await Terminal.open(sandbox, await write_activate(sandbox, playground))
    for command, shown in steps("pipelines.md"):
        await check(terminal, command, shown)
