"""Stand-ins for GitHub and GitLab, written from their REST docs. Branches are in a repository on disk."""

import secrets
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import jwt
from aiohttp import web

from tools.sandbox.proxy import Proxy

TOKEN = "a-forge-token"


class StandIn:
    def __init__(self):
        self.requests, self.tokens = [], {TOKEN}

    async def start(self, sandbox):
        self.server = await Proxy.start(sandbox, upstream="")
        self.server.intercept = self.answer
        return self

    def add(self, head, base, title, text, fork=False):
        number = len(self.requests) + 1
        fields = {"number": number, "head": head, "base": base, "title": title, "text": text}
        self.requests.append(fields | {"state": "open", "approved": False, "source": 2 if fork else 1})
        return self.requests[-1]

    def page(self, request, listed):
        size, page = min(int(request.query.get("per_page", 20)), 100), int(request.query.get("page", 1))
        return web.json_response([self.shown(each) for each in listed[::-1][size * (page - 1) : size * page]])

    def is_open(self, head):
        return any((each["head"], each["state"], each["source"]) == (head, "open", 1) for each in self.requests)


class GitHub(StandIn):
    app_key = None

    def shown(self, each):
        owner = "acme" if each["source"] == 1 else "stranger"
        return {
            "number": each["number"],
            "html_url": f"{self.server.url}/pull/{each['number']}",
            "state": "open" if each["state"] == "open" else "closed",
            "merged_at": "2030-01-01T00:00:00Z" if each["state"] == "merged" else None,
            "body": each["text"] or None,
            "head": {"label": f"{owner}:{each['head']}", "ref": each["head"], "repo": {"id": each["source"]}},
            "base": {"ref": each["base"], "repo": {"id": 1}},
        }

    async def answer(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if request.path.endswith(("/installation", "/access_tokens")):
            return self.as_app(request, token)
        if scheme != "Bearer" or token not in self.tokens:
            return web.json_response({"message": "Bad credentials"}, status=401)
        assert request.path.startswith("/repos/acme/ops/pulls"), request.path
        number, _, part = request.path.partition("/pulls")[2].strip("/").partition("/")
        if not number and request.method == "GET":
            state, head = request.query.get("state", "open"), request.query.get("head")
            shown = [(each, self.shown(each)) for each in self.requests]
            return self.page(
                request, [e for e, s in shown if state in ("all", s["state"]) and head in (None, s["head"]["label"])]
            )
        if part == "reviews":
            return web.json_response([{"state": "APPROVED"}] if self.requests[int(number) - 1]["approved"] else [])
        body = await request.json()
        if not number:
            if self.is_open(body["head"]):
                return web.json_response({"message": "Validation Failed"}, status=422)
            return web.json_response(
                self.shown(self.add(body["head"], body["base"], body["title"], body["body"])), status=201
            )
        assert request.method == "PATCH"
        found = self.requests[int(number) - 1]
        found |= {
            own: body[name] for own, name in (("title", "title"), ("text", "body"), ("state", "state")) if name in body
        }
        return web.json_response(self.shown(found))

    def as_app(self, request, token):
        claims = jwt.decode(token, self.app_key, ["RS256"], issuer="1234")
        assert claims["exp"] - claims["iat"] <= 600
        if request.path.endswith("/installation"):
            return web.json_response({"id": 7})
        assert (request.method, request.path) == ("POST", "/app/installations/7/access_tokens")
        self.tokens = {made := f"ghs_{secrets.token_hex(100)}"}
        ends = datetime.now(UTC) + timedelta(hours=1)
        return web.json_response({"token": made, "expires_at": f"{ends:%FT%TZ}"}, status=201)


class GitLab(StandIn):
    def shown(self, each):
        return {
            "id": 1000 + each["number"],
            "iid": each["number"],
            "web_url": f"{self.server.url}/-/merge_requests/{each['number']}",
            "state": "opened" if each["state"] == "open" else each["state"],
            "merged_at": None,
            "description": each["text"],
            "source_branch": each["head"],
            "source_project_id": each["source"],
            "target_project_id": 1,
        }

    async def answer(self, request):
        if request.headers.get("PRIVATE-TOKEN") not in self.tokens:
            return web.json_response({"message": "401 Unauthorized"}, status=401)
        project, _, rest = request.rel_url.raw_path.removeprefix("/projects/").partition("/merge_requests")
        assert "/" not in project
        assert unquote(project).endswith("acme/ops")
        number, _, part = rest.strip("/").partition("/")
        if not number and request.method == "GET":
            state, head = request.query.get("state", "all"), request.query.get("source_branch")
            return self.page(
                request,
                [e for e in self.requests if state in ("all", self.shown(e)["state"]) and head in (None, e["head"])],
            )
        if part == "approvals":
            return web.json_response(
                {"approved_by": [{"user": {}}] if self.requests[int(number) - 1]["approved"] else []}
            )
        body = await request.json()
        if not number:
            if self.is_open(body["source_branch"]):
                return web.json_response({"message": ["Another open merge request already exists"]}, status=409)
            made = self.add(body["source_branch"], body["target_branch"], body["title"], body["description"])
            return web.json_response(self.shown(made), status=201)
        assert request.method == "PUT"
        found = self.requests[int(number) - 1]
        found |= {own: body[name] for own, name in (("title", "title"), ("text", "description")) if name in body}
        found |= {"state": "closed"} if body.get("state_event") == "close" else {}
        return web.json_response(self.shown(found))
