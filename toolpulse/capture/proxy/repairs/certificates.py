"""mitmproxy keeps the certificate that it made for a host, even after it has expired."""

from datetime import UTC, datetime, timedelta

from mitmproxy import certs

_RENEW_BEFORE = timedelta(days=30)


def forget_expiring(store: certs.CertStore) -> None:
    """They are made anew on their next use. Certificates that the user loaded are not in this queue."""
    made, now = store.expire_queue, datetime.now(UTC)
    while made and made[0].cert.notafter - now < _RENEW_BEFORE:
        oldest = made.pop(0)
        store.certs = {name: entry for name, entry in store.certs.items() if entry is not oldest}
