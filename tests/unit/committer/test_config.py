import re

import pytest
import yaml

from tagwake.errors import BadInput
from tagwake_committer.config import parse_config, read_config, same_repository
from tests.support import ROOT

TEXT = "ops:\n  url: https://git.example/acme/ops.git\n  paths:\n    shop: [apps/shop]\n"


def test_the_manuals_example(tmp_path):
    example = re.search(r"```yaml\n(git:\n.*?)```", (ROOT / "docs/gitops.md").read_text(), re.DOTALL)[1]
    text = yaml.safe_dump(yaml.safe_load(example)["git"]["repositories"])
    ops = parse_config(text, {"TAGWAKE_GIT_TOKEN_OPS": "secret\n"}, tmp_path)["ops"]
    asked = [("shop", "main"), ("shop", "prod"), ("mail", "main"), ("mail", "prod")]
    assert [ops.allowed(*each, "main") for each in asked] == [("apps/shop",), ("apps/shop",), ("apps/mail",), ()]
    assert (ops.token.get_secret_value(), "secret" in repr(ops)) == ("secret", False)


@pytest.mark.parametrize(
    "saved",
    [TEXT.replace("\n", "\r\n"), f"\ufeff{TEXT}", f"---\n{TEXT}---\n", TEXT.replace("[apps/shop]", "./apps/shop/")],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    (tmp_path / "git.yaml").write_bytes(saved.encode())
    assert read_config(tmp_path / "git.yaml", {})["ops"].allowed("shop", "main", "main") == ("apps/shop",)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("https://", "https://me:secret@", "holds a login"),
        ("https://", "ext::sh secret ", "not an address"),
        ("https://git.example/", "git@git.example:", "needs sshKey and knownHosts"),
        ("apps/shop", "../shop", "within the repository"),
        ("apps/shop", "'apps/*'", "only \\$namespace"),
        ("apps/shop", "'prod:'", "has no path"),
        ("  paths", "  token: secret\n  paths", "token"),
        ("  paths", "  url: x\n  paths", "given twice"),
        ("  paths", "  sshKey: '-----BEGIN secret'\n  paths", "name of a file"),
        (TEXT, "repositories: {ops: {url: x}}", "leave out the chart's"),
        ("  url", "\turl", "replace the tab"),
        ("url: ", "url:\xa0", "replace the no-break space"),
        ("[apps/shop]", "[apps", "not YAML at line"),
    ],
)
def test_a_mistake_names_its_cause_and_no_secret(tmp_path, old, new, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        parse_config(TEXT.replace(old, new), {}, tmp_path)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("git@git.example:acme/ops.git", True),
        ("ssh://git@git.example:2222/Acme/ops/", True),
        ("https://git.example:8443/acme/ops", False),
        ("https://git.example/acme/ops-2", False),
        ("https://other.example/acme/ops", False),
    ],
)
def test_two_addresses_of_one_repository(other, is_same):
    assert same_repository("https://git.example/acme/ops.git", other) is is_same
