"""The manual's first try, in the sandbox that it names."""

import re

import pytest

from tests.support import ROOT
from tools.playground.commands import write_activate
from tools.playground.servers import Playground
from tools.sandbox.process import execute, until

pytestmark = pytest.mark.gitops


async def test_the_first_try_gives_a_pin_and_a_release(sandbox):
    playground = await Playground.start(sandbox, with_git=True)
    activate = await write_activate(sandbox, playground)

    async def typed(lines):
        own = {"GIT_CONFIG_GLOBAL": "/dev/null"}
        return await execute("bash", "-ec", f'. "$0"; cd "$OPS"; {lines}', activate, env=own)

    async def has(verb):
        return verb in (await typed("git pull --quiet; git log -1 --format=%s")).out

    await typed(re.search(r"## Try it.*?```sh\n(.*?)```", (ROOT / "docs/gitops.md").read_text(), re.DOTALL)[1])
    await until(lambda: has("Pin deploy/web"), "the pin", every=0.3)
    await typed("kubectl apply -f web.yaml; push web:prod")
    await until(lambda: has("Release web:prod"), "the release", every=0.3)
