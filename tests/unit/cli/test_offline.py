"""The commands that need no cluster, on files as people really save them."""

import io
import json
import re
import sys

import pytest
import yaml

from tagwake_cli.main import COMMANDS, main
from tests.support import D1, ROOT, R, deployment
from tools.sandbox.process import execute

RECORDING = (ROOT / "examples/shop.jsonl").read_text()
LINES = [json.loads(line) for line in RECORDING.splitlines()]
MANIFESTS = (ROOT / "examples/workloads.yaml").read_text()
OBJECTS = list(yaml.safe_load_all(MANIFESTS))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Arguments that are bytes are written to a file first."""

    monkeypatch.setattr("tagwake_cli.process.configure_logs", lambda _: None)  # it would outlive this test's streams

    def run(*arguments):
        words = []
        for number, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                (file := tmp_path / f"file-{number}").write_bytes(argument)
            words.append(str(file if isinstance(argument, bytes) else argument))
        monkeypatch.setattr(sys, "argv", ["tagwake", *words])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_example_recording(run):
    code, out, _ = run("replay", RECORDING.encode(), "-o", "json")
    outcomes = [
        (each["key"].rpartition("/")[2], each.get("delta") or sorted(each["images"]))
        for each in map(json.loads, out.splitlines())
    ]
    assert code == 0
    assert outcomes == [
        *((name, "Added") for name in ("web", "worker", "report", "canary", "legacy")),
        ("legacy", "Deleted"),
        ("web", ["migrate", "web"]),
        ("worker", ["worker"]),
        ("report", ["report"]),
        ("web", ["migrate", "web"]),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        RECORDING.encode("utf-8-sig"),
        RECORDING.replace("\n", "\r\n").encode(),
        RECORDING.replace("\n", "\r").encode(),
        ("\n" + RECORDING.replace("\n", " \n\n").rstrip()).encode(),
        "\n".join(json.dumps(line, indent=4) for line in LINES).encode(),
        json.dumps(LINES, indent="\t").encode(),
    ],
    ids=range(6),
)
def test_a_recording_however_it_was_saved(run, saved):
    assert run("replay", saved) == run("replay", RECORDING.encode())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"type": "ADDED", "object": {"kind', "invalid JSON"),
        ("{", "invalid JSON"),
        ("[" * 100_000, "invalid JSON"),
        ('{"type": "added", "object": {}}', "is not ADDED"),
        ('{"type": "ADDED", "object": {"kind": "Deployment"}}', "apiVersion is missing"),
        (
            json.dumps({"type": "ADDED", "object": deployment("*")}).replace('"shop"', '"Shop "'),
            "not a valid metadata.namespace",
        ),
        (json.dumps(deployment("*")), "--output-watch-events"),
        (json.dumps({"name": f"{R}:prod", "image": "\x1b[2J"}), "is not an image reference"),
        ('\ufeff{"type": "BOOKMARK"}', "byte order mark"),
        ('{"type": \u201cBOOKMARK\u201d}', "typographic quote"),
        ('{"type": "BOOKMARK", "by": "Ren\udce9"}', "save the file as UTF-8"),
        ('{"type": "BOOKMARK", "by": "Ren\udcc3', "invalid JSON"),
    ],
    ids=range(12),
)
def test_a_bad_line_is_reported_with_its_place_and_the_rest_goes_on(run, line, cause):
    first, rest = RECORDING.split("\n", 1)
    code, out, _ = run("replay", f"{first}\n{line}\n{rest}".encode(errors="surrogateescape"))
    said = out.splitlines()
    assert (code, "\x1b" in out) == (1, False)
    assert re.match(f"problem  line 2: .*{cause}", said.pop(1))
    assert said == run("replay", RECORDING.encode())[1].splitlines()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_recording_in_utf_16_is_one_problem(run, encoding):
    code, out, _ = run("replay", RECORDING.replace("\n", "\r\n").encode(encoding))
    (line,) = out.splitlines()
    assert (code, "is UTF-16" in line, "save it as UTF-8" in line) == (1, True, True)


def test_a_pattern_that_sorts_by_a_hash_gets_a_warning(run):
    manifest = deployment(f"web={R} regex:^main-([0-9a-f]{{7}})$")
    assert "hashes have no order" in run("plan", "--offline", "-f", json.dumps(manifest).encode())[2]
    assert "hashes have no order" in run("replay", json.dumps({"type": "ADDED", "object": manifest}).encode())[2]


def test_a_kind_that_is_not_watched_is_pointed_out(run):
    lines = [
        {"type": "ADDED", "object": deployment(f"web={R}:a", kind="ReplicaSet")},
        {"name": f"{R}:a", "image": f"{R}@{D1}"},
    ]
    assert "add --resource replicasets.apps" in run("replay", json.dumps(lines).encode())[1]
    assert "patched" in run("replay", json.dumps(lines).encode(), "--resource", "rs")[1]


@pytest.mark.parametrize(
    "saved",
    [
        MANIFESTS.replace("\n", "\r\n").encode("utf-8-sig"),
        f"---\n{MANIFESTS}---\n# nothing\n".encode(),
        json.dumps({"kind": "List", "items": OBJECTS}, indent="\t").encode(),
        "".join(map(json.dumps, OBJECTS)).encode(),
    ],
    ids=range(4),
)
def test_manifests_however_they_were_saved(run, saved):
    assert run("diff", "-f", saved, "--against", MANIFESTS.encode())[:2] == (0, "")
    assert run("plan", "-f", saved, "--offline") == run("plan", "-f", MANIFESTS.encode(), "--offline")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no Kubernetes objects"),
        ("a:\n\tb: 1", ":2: invalid YAML"),
        (MANIFESTS.replace("---\n", ""), 'the key "apiVersion" is repeated'),
        ("a: " + "[" * 5000, "nested more than 100 deep"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than 1000000 values",
        ),
        (MANIFESTS.replace('"*"', "true"), "annotations.tagwake.dev/follow: Input should be a valid string"),
        (MANIFESTS.replace('"*"', "*"), "starts with * needs quotes"),
        (" " * (16 * 2**20 + 1), "longer than"),
    ],
    ids=range(8),
)
def test_a_bad_manifest_names_the_cause(run, content, cause):
    for command in (("plan", "--offline"), ("diff", "--against", MANIFESTS.encode())):
        code, _, err = run(*command, "-f", content.encode())
        assert code == 2
        assert cause in err


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (MANIFESTS.encode("utf-16"), ":1: the file is UTF-16"),
        (json.dumps(OBJECTS).encode("utf-16-be"), ":1: the file is UTF-16"),
        (f"\n# caf\u00e9\n{MANIFESTS}".encode("cp1252"), ":2: it has a byte that is not UTF-8"),
        (f"# one\n\ufeff---\n{MANIFESTS}".encode(), ":2: it has a byte order mark"),
        (f"---\n\ufeff{MANIFESTS}".encode(), ":2: it has a byte order mark"),
    ],
    ids=range(5),
)
def test_a_manifest_that_is_not_plain_utf_8_names_the_cause(run, saved, cause):
    for command in (("plan", "--offline"), ("diff", "--against", MANIFESTS.encode())):
        code, _, err = run(*command, "-f", saved)
        assert (code, cause in err) == (2, True)


def test_a_folder_goes_on_past_what_is_broken_or_no_manifest(run, tmp_path):
    (folder := tmp_path / "app").mkdir()
    for name, text in (
        ("a.yaml", "{"),
        ("b.yml", MANIFESTS.replace("250m", "1")),
        ("values.yaml", "replicas: 1"),
        ("notes.txt", "{"),
    ):
        (folder / name).write_text(text)
    code, out, err = run("diff", "-f", folder, "--against", MANIFESTS.encode(), "-o", "json")
    assert (code, "a.yaml:1: invalid JSON" in err, "notes.txt" in err) == (2, True, False)
    path = "spec.template.spec.containers[0].resources.requests.cpu"
    assert json.loads(out) == [{"key": "statefulsets.apps/shop/worker", "path": path, "desired": 1, "current": "250m"}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("announce", f"{R}:prod", "--server", "127.0.0.1:1"), "needs both a tag and a digest"),
        (("reactor",), "--brokers is required"),
        (("run", "--listen", "8080"), "is not HOST:PORT"),
        (("run", "--cluster", "a.b"), "--cluster"),
        (("replay", b"", "--stream-map", "shop/*=r.example/a:1"), "--stream-map"),
        (("status", "--kubeconfig", b"users: [hunter2"), "not a valid kubeconfig"),
        (("plna",), "plan"),
        (("run", "--max-patches-per-minute", "nan"), "--max-patches-per-minute"),
        (("pause",), "name either workloads, or an image or labels"),
    ],
)
def test_a_wrong_flag_is_named(run, arguments, cause):
    code, _, err = run(*arguments)
    assert (code, cause in err, "hunter2" in err) == (2, True, False)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_in_its_help(run, command):
    assert "Examples:" in run(command, "--help")[1]


def test_shell_completion(run):
    assert "_TAGWAKE_COMPLETE=bash_complete" in run("completion", "bash")[1]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("tagwake_cli.main", {"pydantic", "aiohttp"}),
        ("tagwake_cli.commands.status", {"aiokafka", "prometheus_client", "structlog"}),
    ],
)
async def test_start_up_imports_nothing_heavy(module, absent):
    loaded = await execute(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)")
    assert not absent & set(loaded.out.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("plan", "--offline", "-f", "-", "-f", "-"), "- is given twice"),
        (("diff", "-f", "-", "--against", "-"), "- is given twice"),
        (("plan", "--offline", "-f", ""), "-f is empty"),
        (("diff", "-f", "-", "--against", ""), "--against is empty"),
        (("plan", "--offline", "-f", "a" * 300), "File name too long"),
    ],
)
def test_a_name_that_can_give_no_manifests_is_an_error(run, monkeypatch, arguments, cause):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(MANIFESTS.encode()))))
    code, _, err = run(*arguments)
    assert (code, cause in err) == (2, True)


@pytest.mark.parametrize("server", ["ftp:///x", "file:///x", "http://", "http://me:hunter2@127.0.0.1:port"])
def test_a_server_that_is_no_http_url_is_an_error_and_is_not_shown(run, monkeypatch, server):
    monkeypatch.setenv("TAGWAKE_TOKEN", "token")
    code, _, err = run("history", "-A", "--server", server)
    assert (code, err) == (2, "error: --server is not an http or https URL, such as http://127.0.0.1:8080\n")


@pytest.mark.parametrize("junk", [b"junk\n", b"{}\n"])
def test_replay_shows_the_first_lines_that_it_cannot_use_and_counts_the_rest(run, junk):
    code, out, _ = run("replay", junk * 5_000 + RECORDING.encode())
    problems = [line for line in out.splitlines() if line.startswith("problem")]
    assert (code, len(problems), problems[-1]) == (1, 21, "problem  4,980 more lines cannot be used")
    assert "patched" in out


def test_plan_shows_the_first_errors_of_a_file_and_counts_the_rest(run):
    code, _, err = run("plan", "--offline", "-f", b"{}\n" * 1_020)
    assert (code, len(err.splitlines())) == (2, 21)
    assert err.endswith("it has 1,000 more errors\n")
