"""The Helm chart's values.schema.json. Its `settings` come from the services' flags, so the two cannot differ."""

from typing import Any

import click

from tagwake.model.checks import CHECK_NAME
from tagwake_cli.main import load_command
from tagwake_committer.config import RepositoryKeys

Schema = dict[str, Any]

# The chart sets these itself, since rights, ports or volumes go with them.
_NOT_SETTINGS = {
    *("brokers", "checks", "cloud_login", "git_config", "namespace", "pull_secrets", "resource"),
    *("context", "data_dir", "in_memory", "kubeconfig", "lease_namespace", "listen", "status_lease"),
    *("admission_secret_file", "keep_in", "tls_cert", "tls_key", "webhook_configuration"),
}
_WITH_FILES = ("kafka", "prometheus", "git")
_TEXT: Schema = {"type": "string"}
_SWITCH: Schema = {"type": "boolean"}
_COUNT: Schema = {"type": "integer", "minimum": 0}
_DNS_LABEL = _TEXT | {"pattern": "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"}
_NAME_OR_EMPTY = _TEXT | {"pattern": "^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$"}
# No short names, such as ksvc, since the rights are made from the plural and the group.
_KIND = _TEXT | {"pattern": r"^([a-z0-9-]+(\.[a-z0-9-]+)+|pods|podtemplates|replicationcontrollers)(=[\w.]+)?$"}


def _some_of(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _all_of(optional: dict[str, Schema] | None = None, /, **required: Schema) -> Schema:
    """Helm drops a key that is set to null, so one that the templates rely on is required."""
    return _some_of(required | (optional or {})) | {"required": list(required)}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item, "uniqueItems": True}


def _map_of(value: Schema, names: str | None = None) -> Schema:
    if names:
        return {"type": "object", "additionalProperties": False, "patternProperties": {names: value}}
    return {"type": "object", "additionalProperties": value}


def _setting(flag: click.Parameter) -> Schema:
    kind = flag.type
    if flag.multiple:
        return _list_of(_TEXT)
    if isinstance(kind, click.Choice):
        return {"enum": list(kind.choices)}
    if isinstance(kind, click.IntRange | click.FloatRange):
        bounds = {name: bound for name, bound in (("minimum", kind.min), ("maximum", kind.max)) if bound is not None}
        return {"type": "integer" if isinstance(kind, click.IntRange) else "number", **bounds}
    return _SWITCH if isinstance(kind, click.types.BoolParamType) else _TEXT


def _settings() -> Schema:
    flags = {str(flag.name): flag for command in ("run", "admission") for flag in load_command(command).params}
    settings = {name.replace("_", "-"): _setting(flags[name]) for name in sorted(flags.keys() - _NOT_SETTINGS)}
    return _some_of(settings | {"cluster": _DNS_LABEL})


def _repository() -> Schema:
    """Only the keys' names: the committer checks their values at start."""
    keys = {str(field.alias): field.is_required() for field in RepositoryKeys.model_fields.values()}
    return _some_of({key: {} for key in keys}) | {"required": [key for key, is_required in keys.items() if is_required]}


def values_schema() -> Schema:
    texts, bound = _map_of(_TEXT), {"type": "number"}
    resources = _some_of(dict.fromkeys(("requests", "limits"), _map_of({"type": ["string", "number"]})))
    toleration = dict.fromkeys(("key", "operator", "value", "effect"), _TEXT) | {"tolerationSeconds": _COUNT}
    values = _all_of(
        {"global": {"type": "object"}},  # Helm gives it to a chart that is another's dependency
        image=_all_of(
            repository=_TEXT | {"pattern": "^(.*/)?[^:@/]*$"},
            tag=_TEXT,
            pullPolicy={"enum": ["", "Always", "IfNotPresent", "Never"]},
            pullSecrets=_list_of(_TEXT),
        ),
        settings=_settings(),
        env=texts | {"propertyNames": {"not": {"pattern": "^TAGWAKE_"}}},
        namespaces=_list_of(_DNS_LABEL),
        extraKinds=_list_of(_KIND),
        definitions=_all_of(enabled=_SWITCH),
        persistence=_all_of(
            {"fsGroup": {"type": ["integer", "null"], "minimum": 1}},
            enabled=_SWITCH,
            existingClaim=_NAME_OR_EMPTY,
            storageClass=_NAME_OR_EMPTY,
            size=_TEXT | {"pattern": "^[0-9.]+[KMGT]i?$"},
        ),
        kafka=_all_of(brokers=_list_of(_TEXT | {"minLength": 1}), replicas=_all_of(indexer=_COUNT, reactor=_COUNT)),
        secrets=_some_of(
            dict.fromkeys(
                (
                    "hooks",
                    "notify",
                    "registryFiles",
                    *(f"{each}{end}" for each in _WITH_FILES for end in ("", "Files")),
                ),
                _NAME_OR_EMPTY,
            )
        ),
        workloadPullSecrets=_SWITCH,
        cloudLogin={"enum": ["", "aws", "gcp", "azure"]},
        serviceAccount=_all_of(annotations=texts),
        signingKeys=_map_of(_TEXT | {"pattern": "-----BEGIN PUBLIC KEY-----"}, "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"),
        checks=_map_of(
            _some_of({"query": _TEXT, "below": bound, "above": bound, "interval": _TEXT}), f"^{CHECK_NAME}$"
        ),
        git=_all_of(repositories=_map_of(_repository()), appliers=_SWITCH),
        jobNamespaces=_list_of(_DNS_LABEL),
        webhook=_all_of(
            enabled=_SWITCH,
            replicas=_COUNT,
            port={"type": "integer", "minimum": 1024, "maximum": 65535},
            certManager=_SWITCH,
            existingSecret=_NAME_OR_EMPTY,
            caBundle=_TEXT | {"pattern": "^$|-----BEGIN CERTIFICATE-----"},
        ),
        monitoring=_all_of(enabled=_SWITCH, labels=texts, alerts=_SWITCH, dashboard=_SWITCH),
        networkPolicy=_all_of(enabled=_SWITCH, metricsNamespace=_DNS_LABEL),
        resources=_some_of(dict.fromkeys(("indexer", "reactor", "notifier", "admission", "committer"), resources)),
        podLabels=texts,
        podAnnotations=texts,
        nodeSelector=texts,
        tolerations=_list_of(_some_of(toleration)),
        affinity=_some_of({name: {"type": "object"} for name in ("nodeAffinity", "podAffinity", "podAntiAffinity")}),
        priorityClassName=_NAME_OR_EMPTY,
    )
    # Helm 3 knows no later draft.
    return {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": "Written by `make generate`."} | values
