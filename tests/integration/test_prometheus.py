"""The client: its login, its errors and its rate. Real answers are in `rollouts/test_verify.py`."""

import asyncio
import contextlib
import time

import pytest
from aiohttp import web
from pydantic import SecretStr
from yarl import URL

from tagwake.errors import Unavailable
from tagwake.model.checks import PromQuery, Sample
from tagwake.prometheus import QUERIES_PER_SECOND, Prometheus, PrometheusSettings
from tools.sandbox.cluster import Certificates
from tools.sandbox.proxy import Proxy

pytestmark = pytest.mark.pipeline

SCALAR = {"status": "success", "data": {"resultType": "scalar", "result": [1435781451.781, "1"]}}


@pytest.fixture
async def server(sandbox, tmp_path):
    """It answers as https://prometheus.io/docs/prometheus/latest/querying/api/ says."""
    certificates = Certificates(tmp_path)
    made = await Proxy.start(sandbox, "", tls=certificates.server_context())
    made.ca, made.logins, made.answer = certificates.ca.read_bytes(), [], lambda: web.json_response(SCALAR)

    async def answer(request):
        made.logins.append(request.headers.get("Authorization"))
        return made.answer()

    made.intercept = answer
    return made


@pytest.fixture
def client(sandbox, server):
    async def client(**settings):
        made = Prometheus(PrometheusSettings(URL(server.url) / "prefix", **{"ca": server.ca} | settings))
        return await sandbox.enter_async_context(contextlib.aclosing(made))

    return client


async def test_it_logs_in_and_reads_a_renewed_token(server, client, tmp_path):
    basic, by_file = await client(username="a", password=SecretStr("b")), await client(token_file=tmp_path / "token")
    assert await basic.ask(PromQuery("1")) == [Sample({}, 1)]
    for token in ("one", "two"):
        (tmp_path / "token").write_text(f"{token}\n")
        await by_file.ask(PromQuery("1"))
    assert (server.logins, server.requests[0]) == (
        ["Basic YTpi", "Bearer one", "Bearer two"],
        ("POST", "/prefix/api/v1/query"),
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: web.Response(status=401), "answers 401; check its login"),
        (lambda: web.Response(status=302, headers={"Location": "/login"}), "answers 302"),
        (lambda: web.Response(text="<html>"), "no instant vector or scalar"),
        (
            lambda: web.json_response({"status": "error", "error": "parse error"}, status=400),
            'refuses the query: "parse error"',
        ),
        (lambda: web.Response(body=b" " * 2**23), "too many series"),
    ],
)
async def test_an_error_names_its_cause_and_no_address(server, client, answer, cause):
    server.answer = answer
    with pytest.raises(Unavailable, match=cause) as raised:
        await (await client()).ask(PromQuery("up"))
    assert (server.host in str(raised.value), len(server.requests)) == (False, 1)


async def test_an_untrusted_server_gets_no_login(server, client):
    with pytest.raises(Unavailable, match="check --prometheus-ca"):
        await (await client(ca=None, token=SecretStr("secret"))).ask(PromQuery("up"))
    assert server.logins == []


async def test_equal_questions_share_a_query_and_the_others_take_turns(server, client):
    prometheus, began = await client(), time.monotonic()
    await asyncio.gather(*(prometheus.ask(PromQuery(str(number % 6))) for number in range(600)))
    assert len(server.requests) == 6
    assert time.monotonic() - began >= 5 / QUERIES_PER_SECOND
