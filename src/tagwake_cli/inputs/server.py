"""A client for an indexer's `/v1/images`."""

import aiohttp
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from tagwake.errors import BadInput, TagwakeError, Unavailable, quoted
from tagwake.model.release import ImageEvent, RegistryProblem
from tagwake_cli.flags import secret


class KnownTags(BaseModel):
    images: list[ImageEvent]
    problems: list[RegistryProblem] = []
    stream_map: tuple[str, ...] = Field(default=(), alias="streamMap")


class _Error(BaseModel):
    error: str


async def known_tags(server: str) -> KnownTags:
    try:
        return KnownTags.model_validate_json(await _call("GET", server))
    except ValidationError:
        raise TagwakeError("--server does not answer as a tagwake indexer does") from None


async def post_event(server: str, event: ImageEvent) -> None:
    await _call("POST", server, event.model_dump(mode="json", exclude_none=True))


async def _call(method: str, server: str, body: object = None) -> bytes:
    if (token := secret("TAGWAKE_TOKEN")) is None:
        raise BadInput("--server needs the indexer's token in TAGWAKE_TOKEN")
    headers = {"Authorization": f"Bearer {token.get_secret_value()}"}
    try:
        url = URL(server if "://" in server else f"http://{server}") / "v1/images"
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(15)) as session,
            session.request(method, url, json=body, headers=headers, allow_redirects=False) as response,
        ):
            answer = await response.read()
    except ValueError:
        raise BadInput("--server is not a plain URL, or TAGWAKE_TOKEN is not one line") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"cannot reach the indexer at {url.origin()}: {str(error) or 'no answer in time'}") from None
    if response.status == 200:
        return answer
    try:
        cause = _Error.model_validate_json(answer).error
    except ValidationError:
        cause = quoted(response.reason)
    raise (Unavailable if response.status >= 500 else TagwakeError)(f"the indexer answered {response.status}: {cause}")
