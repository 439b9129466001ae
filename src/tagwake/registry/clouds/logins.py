"""The logins that --cloud-login adds, and the loading of the clouds' libraries."""

import importlib
import logging
import threading
from collections.abc import AsyncIterator
from functools import partial
from types import ModuleType

from tagwake.model.config import matches_host
from tagwake.registry.clouds.hosts import CLOUDS, Cloud
from tagwake.registry.clouds.identity import IdentityError, Issued, in_thread
from tagwake.registry.clouds.token import Token
from tagwake.registry.keyring import CloudLogin
from tagwake.registry.recent import Recent
from tagwake.registry.settings import RegistrySettings
from tagwake.registry.transport import Transport
from tagwake.runtime.clock import Clock

_REMEMBER_SECONDS = 86_400
_LIBRARY_LOGGERS = ("azure", "botocore", "google.auth", "msal", "urllib3")
_importing = threading.Lock()  # the libraries share modules that import each other

# Not structlog, which in a command would write to standard output.
log = logging.getLogger(__name__)


class CloudLogins:
    """Gives a cloud's token to the registries that may have it."""

    def __init__(self, settings: RegistrySettings, transport: Transport, clock: Clock) -> None:
        self._settings, self._transport, self._clock = settings, transport, clock
        self._clouds = [CLOUDS[name] for name in settings.clouds]
        self._tokens: dict[str, Token] = {}
        self._reported = Recent[bool](_REMEMBER_SECONDS, clock)

    def close(self) -> None:
        for token in self._tokens.values():
            token.close()

    async def logins(self, host: str, faults: list[str]) -> AsyncIterator[CloudLogin]:
        """The login, and a newer one if that is refused. What goes wrong comes first in `faults`."""
        if (cloud := next((each for each in self._clouds if each.owns(host)), None)) is None:
            return
        source = f"--cloud-login {cloud.name}"
        if not cloud.may_log_in(host, self._settings.allowed):
            faults.append(f"{source} gives it no token until --allow-registry names it, without a wildcard")
            return
        if matches_host(host, self._settings.insecure):
            faults.insert(0, f"{source} sends no token over plain HTTP; take the host out of --insecure-registry")
            return
        token, refused = self._token(cloud, host, source), list[Issued]()

        def login(issued: Issued) -> CloudLogin:
            return CloudLogin(issued.username, issued.password, source, on_refusal=partial(refused.append, issued))

        try:
            yield login(first := await token.get())
            if not refused:
                return
            if (second := await token.after_refusal(first)).password != first.password:
                refused.clear()
                yield login(second)
        except IdentityError as error:
            faults.insert(0, str(error))
            return
        if refused:
            faults.insert(0, f"it refused the login from {source}; {cloud.rights}")
            if not self._reported.get(host, False):
                log.warning("%s refused the login from %s; %s", host, source, cloud.rights)
            self._reported.put(host, True)

    def _token(self, cloud: Cloud, host: str, source: str) -> Token:
        key = cloud.name if cloud.one_token else host
        if key not in self._tokens:
            self._tokens[key] = Token(source, partial(self._fetch, cloud, host), self._clock)
        return self._tokens[key]

    async def _fetch(self, cloud: Cloud, host: str) -> Issued:
        module = await in_thread(partial(_load, cloud))
        issued: Issued = await module.log_in(host, self._transport)
        return issued


def _load(cloud: Cloud) -> ModuleType:
    for name in _LIBRARY_LOGGERS:
        # They log whole requests and answers, and their own tracebacks.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        with _importing:
            return importlib.import_module(f"tagwake.registry.clouds.{cloud.name}")
    except ImportError:
        raise IdentityError(f"its library is incomplete: {cloud.install}") from None
