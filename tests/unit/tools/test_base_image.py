import pytest

from tools.sandbox.base_image import as_root, installed, mirror_of
from tools.sandbox.programs import SandboxError


def test_without_root_or_sudo_the_build_says_what_it_needs(monkeypatch, tmp_path):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="needs root"):
        as_root()


def test_a_missing_program_says_how_to_install_it():
    with pytest.raises(SandboxError, match="needs no-such-program: apt-get install"):
        installed("no-such-program")


def test_a_list_of_mirrors_gives_its_first(tmp_path):
    listed = tmp_path / "mirrors.txt"
    listed.write_text("# the nearest first\n\nhttp://127.0.0.1/near/\tpriority:1\nhttp://127.0.0.1/far/\tpriority:2\n")
    assert mirror_of(f"mirror+file:{listed}") == mirror_of(f"mirror+file:{listed}/") == "http://127.0.0.1/near/"
    assert mirror_of("http://127.0.0.1/debian/") == "http://127.0.0.1/debian/"
