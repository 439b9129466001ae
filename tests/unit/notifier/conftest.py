import pytest

from tests.unit.notifier.rig import Rig
from tools.sandbox.inbox import Inbox


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
async def inbox(sandbox):
    return await Inbox.start(sandbox)
