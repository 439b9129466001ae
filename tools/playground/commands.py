"""Gives a shell the commands `tagwake`, `kubectl` and `push`, which reach only the playground."""

import shlex
import sys
from pathlib import Path

import aiohttp
from aiohttp import web

from tools.playground.servers import Playground, only
from tools.sandbox.process import Sandbox, free_port
from tools.sandbox.programs import program
from tools.sandbox.service import TAGWAKE

# They shape the output, or find an editor, and name no server.
_KEPT_VARIABLES = ("PATH", "TERM", "LANG", "TZ", "NO_COLOR", "COLUMNS", "EDITOR")

# A function outlives the sandbox's folder. With PATH alone, the name would then find the user's own program.
_FUNCTION = """\
unalias {name} 2>/dev/null || true
{name}() {{
    if [ -x {script} ]; then {script} "$@"; else echo "This sandbox has stopped. Use a new terminal." >&2; return 1; fi
}}
"""


async def write_activate(sandbox: Sandbox, playground: Playground) -> Path:
    """Returns the file that a shell sources."""
    shown = {"KUBECONFIG": str(playground.cluster.kubeconfig), "REGISTRY": playground.registry.host}
    if playground.checkout:
        shown |= {"OPS": str(playground.checkout.folder), "PATH": playground.settings["PATH"]}
    settings = playground.settings | shown | {"PUSH_URL": await _serve_pushes(sandbox, playground)}
    commands: dict[str, list[object]] = {
        "tagwake": [TAGWAKE],
        "kubectl": [await program("kubectl")],
        "push": [sys.executable, "-I", Path(__file__).with_name("push.py")],
    }
    folder = sandbox.subfolder("bin")
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in shown.items()]
    lines.append(f'export PATH={shlex.quote(str(folder))}:"$PATH"\n')
    for name, command in commands.items():
        script = folder / name
        script.write_text(_script(settings, shlex.join(map(str, command))))
        script.chmod(0o700)
        lines.append(_FUNCTION.format(name=name, script=shlex.quote(str(script))))
    activate = sandbox.folder / "activate"
    activate.write_text("".join(lines))
    return activate


def _script(settings: dict[str, str], command: str) -> str:
    kept = " ".join(f'${{{name}+"{name}=${name}"}}' for name in _KEPT_VARIABLES)  # each only if it is set
    return f'#!/bin/sh\nexec {shlex.join(only(settings))} {kept} {command} "$@"\n'


async def _serve_pushes(sandbox: Sandbox, playground: Playground) -> str:
    async def push(request: web.Request) -> web.Response:
        order = await request.json()
        try:
            digest = await playground.push(**order)
        except aiohttp.ClientError as error:
            raise web.HTTPBadGateway(reason=str(error)) from None
        return web.Response(text=f"{playground.registry.host}/{order['path']}:{order['tag']}@{digest}")

    app, port = web.Application(), free_port()
    app.router.add_post("/", push)
    runner = web.AppRunner(app)
    await runner.setup()
    sandbox.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port).start()
    return f"http://127.0.0.1:{port}/"
