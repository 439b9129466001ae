"""The serving certificate, reloaded when its files change."""

import asyncio
import ssl
from pathlib import Path

import structlog

from tagwake.errors import TagwakeError

CHECK_SECONDS = 1

log = structlog.get_logger()


class Certificate:
    """A TLS context that stays the same object while its certificate is replaced."""

    def __init__(self, cert: Path, key: Path) -> None:
        self._files = cert, key
        self._seen: list[bytes] = []
        self._fault: str | None = None  # of the last check, so that a missing file is not logged every second
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._load()

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            self.reload()

    def reload(self) -> None:
        """Load the files if they have changed. If that fails, warn and keep the old certificate."""
        try:
            self._load()
        except TagwakeError as error:
            if str(error) != self._fault:
                log.warning("keeping the old certificate", cause=str(error))
            self._fault = str(error)
        else:
            self._fault = None

    def _load(self) -> None:
        try:
            if (content := [file.read_bytes() for file in self._files]) != self._seen:
                self._seen = content
                # Tried on a spare first: a pair that is half written would leave the real context unusable.
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self._files)
                self.context.load_cert_chain(*self._files)
                log.info("loaded the certificate")
        except OSError as error:
            raise TagwakeError(f"cannot load --tls-cert and --tls-key as a PEM pair: {error}") from None
