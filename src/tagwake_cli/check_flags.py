"""The indexer's flags for `verify`: where Prometheus is, and the operator's checks."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import PlainValidator, model_validator
from yarl import URL

from tagwake.annotations.checks import MAX_CHARACTERS, parse_checks
from tagwake.errors import BadInput
from tagwake.model.checks import Checks
from tagwake.prometheus import PrometheusSettings, checked_token, read_token
from tagwake.runtime import tls
from tagwake.runtime.proxies import proxy_unless_loopback
from tagwake_cli.command import Flags, setting
from tagwake_cli.flags import FILE, secret


def _url(text: str) -> URL:
    """Read an address. No error repeats it, since it may hold a password."""
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.query_string or url.fragment:
        raise BadInput("it is not an address such as http://prometheus.monitoring:9090")
    if url.user or url.password:
        raise BadInput("it holds a login; give --prometheus-username and TAGWAKE_PROMETHEUS_PASSWORD")
    proxy_unless_loopback(url)  # so that a bad one is an error at the start
    return url


def _checks(file: Path) -> Checks:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return parse_checks(stream.read(MAX_CHARACTERS + 1))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text") from None


def _ca(file: Path) -> bytes:
    try:
        tls.client_context(pem := file.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read a certificate from {file}: {error.strerror}") from None
    return pem


class CheckFlags(Flags):
    """What `verify` may ask."""

    prometheus: Annotated[
        Annotated[URL, PlainValidator(_url)] | None,
        setting(type=str, metavar="URL", help="The Prometheus that checks ask. A token is TAGWAKE_PROMETHEUS_TOKEN."),
    ] = None
    prometheus_ca: Annotated[
        Annotated[bytes, PlainValidator(_ca)] | None, setting(type=FILE, help="More CAs to trust for it, as PEM.")
    ] = None
    prometheus_token_file: Annotated[Path | None, setting(type=FILE, help="A file that holds its bearer token.")] = None
    prometheus_username: Annotated[
        str | None, setting(help="Use basic auth. The password is TAGWAKE_PROMETHEUS_PASSWORD.")
    ] = None
    checks: Annotated[
        Annotated[Checks, PlainValidator(_checks)] | None, setting(type=FILE, help="The queries that verify may name.")
    ] = None

    @model_validator(mode="after")
    def _has_one_prometheus_login(self) -> Self:
        for name in ("checks", "prometheus_ca", "prometheus_token_file", "prometheus_username"):
            if getattr(self, name) and not self.prometheus:
                raise BadInput(f"--{name.replace('_', '-')} needs --prometheus URL")
        if self.prometheus_username and self.prometheus_token_file:
            raise BadInput("give --prometheus-username or --prometheus-token-file, and not both")
        if ":" in (self.prometheus_username or ""):
            raise BadInput("--prometheus-username holds a colon; the password is TAGWAKE_PROMETHEUS_PASSWORD")
        return self

    @property
    def known_checks(self) -> Checks:
        return self.checks or Checks(has_prometheus=bool(self.prometheus))

    @property
    def prometheus_settings(self) -> PrometheusSettings | None:
        if self.prometheus is None:
            return None
        if self.prometheus_token_file:
            read_token(self.prometheus_token_file)  # so that a missing one is an error at the start
        token = secret("TAGWAKE_PROMETHEUS_TOKEN")
        return PrometheusSettings(
            self.prometheus,
            self.prometheus_ca,
            self.prometheus_token_file,
            token and checked_token(token.get_secret_value()),
            self.prometheus_username,
            secret("TAGWAKE_PROMETHEUS_PASSWORD"),
        )
