"""A serving certificate that cannot be reloaded."""

from pathlib import Path

import pytest
from structlog.testing import CapturingLogger

from tagwake_admission.certificate import Certificate
from tools.sandbox.cluster import Certificates


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_text("half")], ids=["gone", "half"])
def test_each_fault_is_told_once_and_a_new_pair_is_then_loaded(tmp_path, monkeypatch, spoil):
    files = Certificates(tmp_path)
    certificate = Certificate(files.cert, files.key)
    for _ in range(2):
        monkeypatch.setattr("tagwake_admission.certificate.log", log := CapturingLogger())
        spoil(files.key)
        certificate.reload()
        certificate.reload()
        files.renew()
        certificate.reload()
        assert [each.args[0] for each in log.calls] == ["keeping the old certificate", "loaded the certificate"]
