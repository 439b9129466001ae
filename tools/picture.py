"""`make picture`: takes a bad push back in a playground, and draws what the terminal showed as the README's SVG."""

from html import escape
from pathlib import Path

from tools.playground.commands import write_activate
from tools.playground.servers import Playground
from tools.playground.terminal import COLOUR, Terminal
from tools.sandbox.process import Sandbox, run_tool, until
from tools.sandbox.programs import SandboxError

PICTURE = Path(__file__).parents[1] / "docs/rollback.svg"
_SETUP = (
    "push web:prod",
    "kubectl create deployment web --image=$REGISTRY/web:prod --replicas=2",
    "kubectl annotate deploy/web tagwake.dev/follow='*' tagwake.dev/rollout='{onFailure: rollback, soak: 1s}'",
)

_BACKGROUND, _PLAIN, _TYPED = "#161b22", "#c9d1d9", "#79c0ff"
_COLOURS = {"31": "#ff7b72", "32": "#56d364", "33": "#e3b341"}  # by their terminal codes
_FONT = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13"'
_CELL_WIDTH, _LINE_HEIGHT, _MARGIN = 7.9, 18, 16


async def record() -> list[str]:
    async with Sandbox() as sandbox:
        terminal = await Terminal.open(sandbox, await write_activate(sandbox, await Playground.start(sandbox)))

        async def run(command: str) -> list[str]:
            result = await terminal.run(command)
            if result.code:
                raise SandboxError(f"{command} exited with {result.code}:\n{result.out}")
            return [f"$ {command}", *result.out.splitlines()]

        async def status_shows(*words: str) -> bool:
            status = (await terminal.run("tagwake status")).out
            return all(word in status for word in words)

        for command in _SETUP:
            await run(command)
        await until(lambda: status_shows("current", "healthy"), "the first image to be healthy")
        pushed = await run("push web:prod --crashing")
        await until(lambda: status_shows("rejected", "healthy"), "the push to be taken back")
        return [*pushed, "", *await run("tagwake history deploy/web --limit 5"), "", *await run("tagwake status")]


def draw(lines: list[str]) -> str:
    width = round(max(len(COLOUR.sub("", line)) for line in lines) * _CELL_WIDTH) + 2 * _MARGIN
    height = len(lines) * _LINE_HEIGHT + 2 * _MARGIN
    size = f'width="{width}" height="{height}"'
    rows = [
        f'<text x="{_MARGIN}" y="{_MARGIN - 5 + number * _LINE_HEIGHT}" xml:space="preserve">{_spans(line)}</text>'
        for number, line in enumerate(lines, start=1)
        if line
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}">',
            f'<rect {size} rx="8" fill="{_BACKGROUND}"/>',
            f'<g {_FONT} fill="{_PLAIN}">',
            *rows,
            "</g></svg>\n",
        ]
    )


def _spans(line: str) -> str:
    if line.startswith("$ "):
        return f'<tspan fill="{_TYPED}" font-weight="bold">{escape(line)}</tspan>'
    first, *rest = COLOUR.split(line)  # text, and then a code and its text in turn
    coloured = zip(rest[::2], rest[1::2], strict=True)
    return escape(first) + "".join(
        f'<tspan fill="{_COLOURS.get(code, _PLAIN)}">{escape(text)}</tspan>' for code, text in coloured
    )


async def main() -> int:
    PICTURE.write_text(draw(await record()))
    print(f"Wrote {PICTURE}")
    return 0


if __name__ == "__main__":
    run_tool(main())
