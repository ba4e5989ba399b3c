import stat
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from toolpulse.capture.proxy_setup import authority
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError


def test_the_ca_is_made_once_with_a_private_key(tmp_path):
    settings = Settings(data_dir=tmp_path)
    assert authority.ca_expires_at(settings) is None
    authority.ensure_authority(settings)
    first = authority.signing_pem(settings)
    authority.ensure_authority(settings)
    assert authority.signing_pem(settings) == first
    assert stat.S_IMODE(authority.key_path(settings).stat().st_mode) == 0o600
    assert authority.ca_expires_at(settings) > datetime.now(UTC) + timedelta(days=3000)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda ca: b"nonsense", "no certificate"),
        (lambda ca: ca.cert_pem.bytes(), "no private key"),
        (lambda ca: ca.cert_pem.bytes() + trustme.CA().private_key_pem.bytes(), "not that of the first"),
        (lambda ca: ca.issue_cert("a.test").private_key_and_cert_chain_pem.bytes(), "not a CA"),
    ],
)
def test_a_ca_that_cannot_sign_is_refused(tmp_path, content, complaint):
    (tmp_path / "own.pem").write_bytes(content(trustme.CA()))
    with pytest.raises(ToolPulseError, match=complaint):
        authority.ensure_authority(
            Settings(data_dir=tmp_path, proxy={"ca_certificate": tmp_path / "own.pem"})
        )


def test_what_metrics_need_does_not_import_mitmproxy():
    modules = "toolpulse.capture.proxy_setup.authority, toolpulse.capture.proxy_setup.bypass"
    script = f"import sys, {modules}; print('mitmproxy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
