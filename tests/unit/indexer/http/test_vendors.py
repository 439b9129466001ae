import hmac
import json
from urllib.parse import quote_plus

import pytest
from multidict import CIMultiDict

from tagwake.errors import BadInput
from tagwake_indexer.http.auth import Delivery
from tagwake_indexer.http.vendors import VENDORS, read_pushes
from tests.support import D1, cases

SECRET = "example-secret"


def delivery_of(case, body=None):
    query = {"token": SECRET} if case["vendor"] in ("dockerhub", "quay", "gar") else {}
    return Delivery(
        CIMultiDict(case["headers"]), query, body or json.dumps(case["body"], separators=(",", ":")).encode()
    )


@cases("webhooks")
def test_a_hook_gives_its_pushes_and_needs_its_secret(case):
    vendor, delivery = case["vendor"], delivery_of(case)
    pushes = read_pushes(vendor, delivery, "nexus.example.com" if vendor == "nexus" else None)
    assert [{"repository": p.repository, "tag": p.tag, "digest": p.digest} for p in pushes] == case["expect"]
    assert VENDORS[vendor].authentic(delivery, SECRET)
    assert not VENDORS[vendor].authentic(delivery, "another")
    assert not VENDORS[vendor].authentic(Delivery({}, {}, delivery.body), SECRET)


def test_pulls_and_untagged_pushes_around_one_push_give_one_event():
    def event(action, **target):
        return {
            "action": action,
            "target": {"repository": "api", "digest": D1, **target},
            "request": {"host": "reg.example"},
        }

    events = [event("pull", tag="1.3.0")] * 9 + [event("push")] * 11 + [event("push", tag="1.4.0")]
    (push,) = read_pushes("distribution", Delivery({}, {}, json.dumps({"events": events}).encode()))
    assert push.tag == "1.4.0"


def test_gitea_can_send_a_form_and_signs_only_its_json():
    package = {"type": "container", "owner": {"login": "Acme"}, "name": "web", "version": "main", "note": "é + &"}
    text = json.dumps(
        {"action": "created", "package": package | {"html_url": "https://git.example/x"}}, ensure_ascii=False
    )
    headers = {"X-Gitea-Signature": hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()}
    delivery = Delivery(headers, {}, f"payload={quote_plus(text)}".encode())
    assert VENDORS["gitea"].authentic(delivery, SECRET)
    assert read_pushes("gitea", delivery)[0].repository == "git.example/acme/web"


@pytest.mark.parametrize("header", [SECRET, f"bearer {SECRET}", "Basic dXNlcjpleGFtcGxlLXNlY3JldA=="])
def test_an_authorization_header_may_hold_the_secret_in_any_usual_form(header):
    assert VENDORS["harbor"].authentic(Delivery({"Authorization": header}, {}, b""), SECRET)


@pytest.mark.parametrize(
    ("vendor", "body", "cause"),
    [
        ("distribution", b"{", "not JSON"),
        ("distribution", b"[" * 10_000, "not JSON"),
        ("distribution", b'{"events": [{"action": "push", "target": {"tag": "x"}}]}', r"events\[0\].target.repository"),
        ("dockerhub", b"[]", "must be a JSON object"),
        ("gar", b'{"message": {"data": "!"}}', "base64"),
        (
            "nexus",
            b'{"action": "CREATED", "component": {"format": "docker", "name": "a", "version": "1"}}',
            "--hook-host nexus=",
        ),
        (
            "quay",
            json.dumps({"docker_url": "q.example/a", "updated_tags": list(map(str, range(501)))}).encode(),
            "more than 500",
        ),
    ],
)
def test_a_malformed_body_names_the_cause(vendor, body, cause):
    with pytest.raises(BadInput, match=cause):
        read_pushes(vendor, Delivery({}, {}, body))
