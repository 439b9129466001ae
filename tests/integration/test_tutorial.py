"""The tutorial's commands print what the page shows, on the program behind `make sandbox`."""

import asyncio
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.integration.pages import check, matches, steps
from tests.support import ROOT
from tools.playground.terminal import Terminal
from tools.sandbox.process import until


@pytest.fixture
async def users_own(sandbox, monkeypatch):
    """A server that stands for all that the user's environment names. Gives its address, and who has called."""
    callers = []

    def note(_reader, writer):
        callers.append(writer.get_extra_info("peername"))
        writer.close()

    server = await sandbox.enter_async_context(await asyncio.start_server(note, "127.0.0.1"))
    host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    kubeconfig = sandbox.folder / "users-kubeconfig"
    kubeconfig.write_text(
        f"{{current-context: own, contexts: [{{name: own, context: {{cluster: own}}}}],"
        f" clusters: [{{name: own, cluster: {{server: 'http://{host}'}}}}]}}"
    )
    for name in ("KUBECONFIG", "TAGWAKE_KUBECONFIG"):
        monkeypatch.setenv(name, str(kubeconfig))
    for name in ("TAGWAKE_SERVER", "TAGWAKE_NOTIFY", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://{host}")
    for name in ("TAGWAKE_BROKERS", "TAGWAKE_ALLOW_REGISTRY"):
        monkeypatch.setenv(name, host)
    return host, callers


async def test_the_tutorial_is_true_and_its_sandbox_touches_nothing_else(sandbox, users_own, monkeypatch):
    (host, callers), ((first, welcome), *rest) = users_own, steps("tutorial.md")
    assert first == "make sandbox"
    module = re.search(r"^sandbox:.*\n\t.*python -m (\S+)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    monkeypatch.chdir(ROOT)
    running = sandbox.spawn("make-sandbox", sys.executable, "-m", module)
    await running.wait_for(lambda: "Ctrl-C" in running.output(), timeout=200)
    assert matches(welcome, running.output()), running.output()
    activate = Path(re.search(r"^ +\. (.*)", running.output(), re.MULTILINE)[1])
    terminal = await Terminal.open(sandbox, activate)

    # All through the tutorial, this one follows a tag in the user's own registry.
    stray = await terminal.run(
        f"kubectl create deployment stray -n kube-public --image={host}/web:prod"
        " && kubectl annotate deploy/stray -n kube-public tagwake.dev/follow='*'"
    )
    assert stray.code == 0, stray.out
    for command, shown in rest:
        await check(terminal, command, shown)
    assert "is not NAME:TAG" in (await terminal.run("push web")).out

    servers = psutil.Process(running.child.pid).children()
    running.child.send_signal(signal.SIGINT)
    await until(lambda: running.child.poll() is not None, "the sandbox to stop")
    assert servers
    assert [each for each in servers if each.is_running()] == []
    assert not activate.parent.exists()
    assert (running.child.returncode, "Traceback" in running.output()) == (0, False)
    assert "has stopped" in (await terminal.run("kubectl get pods")).out
    assert callers == []


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("web  current  2s\n", "web  current  1m5s\n", True),
        ("web  current  2s\n", "web  gated  2s\n", False),
        ("web:prod@cc3fca2b81dc\n", "web:prod@1ae2519c2a87\n", False),
        ("first\n…\nlast\n", "first\nsecond\nthird\nlast\n", True),
        ("first\n", "first\nsecond\n", False),
        ("", "error\n", False),
    ],
)
def test_only_what_varies_may_differ_from_the_page(shown, printed, expected):
    assert matches(shown, printed) is expected
