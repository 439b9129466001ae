import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from tagwake.errors import BadInput
from tagwake_cli.commands.services import RunFlags, run


def pem(private):
    return private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


PRIVATE = ec.derive_private_key(7, ec.SECP256R1())
PUBLIC, OTHER = pem(PRIVATE), pem(ec.derive_private_key(8, ec.SECP256R1()))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cosign.pub").write_text(PUBLIC)
    (tmp_path / "other.pub").write_text(OTHER)


def keys(*given):
    flags = RunFlags.checked(run.make_context("run", [f"--signing-key={each}" for each in given]).params)
    return {name: key.fingerprint for name, key in flags.signing_keys.items()}


@pytest.mark.parametrize(
    "content",
    [
        PUBLIC.replace("\n", "\r\n").encode("utf-8-sig"),
        PUBLIC.replace("\n", "  \n    ").encode(),
        f"# clé\n\n{PUBLIC.strip()}".encode("cp1252"),
    ],
    ids=["Notepad", "indented", "comment"],
)
def test_a_key_is_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "saved.pub").write_bytes(content)
    assert keys("release=saved.pub") == keys("release=cosign.pub")


def test_a_key_in_utf_16_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "saved.pub").write_bytes(PUBLIC.replace("\n", "\r\n").encode("utf-16"))
    with pytest.raises(BadInput, match=r"is UTF-16.*save it as UTF-8"):
        keys("release=saved.pub")


def test_the_variable_holds_several(monkeypatch):
    given = keys("release=cosign.pub", "qa=other.pub")
    monkeypatch.setenv("TAGWAKE_SIGNING_KEY", "release=cosign.pub, qa=other.pub")
    assert keys() == given
    assert len(set(given.values())) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PRIVATE.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(), "holds a private key"),
        ("-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\n", "holds a private key"),
        (PUBLIC + OTHER, "holds more than one key"),
        (PUBLIC[:80], "is not a public key in PEM"),
        ("", "is not a public key in PEM"),
        (pem(ed25519.Ed25519PrivateKey.generate()), "is a kind of key that tagwake cannot check"),
        (pem(ec.derive_private_key(7, ec.SECP256K1())), "is a kind of key that tagwake cannot check"),
        (pem(rsa.generate_private_key(65537, 1024)), "is a kind of key that tagwake cannot check"),
    ],
    ids=["private", "cosign.key", "two", "cut", "empty", "Ed25519", "secp256k1", "short RSA"],
)
def test_a_file_that_cannot_work_is_refused(tmp_path, content, cause):
    (tmp_path / "bad").write_text(content)
    with pytest.raises(BadInput, match=f'^--signing-key: "bad" {cause}'):
        keys("release=bad")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["cosign.pub"], '"cosign.pub" is not NAME=FILE'),
        (["my key=cosign.pub"], '"my key=cosign.pub" is not NAME=FILE'),
        (["release=gone.pub"], 'cannot read "gone.pub": No such file or directory$'),
        (["release=."], 'cannot read ".": Is a directory$'),
        ([f"release={PUBLIC}"], "it takes NAME=FILE, and not the key itself$"),
        (["release=cosign.pub", "release=other.pub"], '"release" names two keys'),
    ],
)
def test_a_flag_that_cannot_work_is_refused(given, cause):
    with pytest.raises(BadInput, match=f"^--signing-key: {cause}"):
        keys(*given)


def test_cryptography_is_not_loaded_without_a_key():
    code = "import sys, tagwake_cli.commands.services; print('cryptography' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
