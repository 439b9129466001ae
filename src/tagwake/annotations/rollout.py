"""`tagwake.dev/rollout`. Each gate brings its own key, from `rules/gates/`.

Entries carry the annotation's text, so a reactor that does not know one of its keys holds the workload.
"""

import difflib
import re
import textwrap
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    create_model,
    model_validator,
)
from pydantic.alias_generators import to_camel

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.checks import JOB_PREFIX
from tagwake.model.durations import parse_duration
from tagwake.model.git import REPOSITORY_NAME, GitHint, WriteTo, check_branch, check_path
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import DEFAULT_SOAK, MEASURED_SOAK, NO_NAMESPACE_RULES, NamespaceRules, RolloutRules
from tagwake.model.text import stray_character
from tagwake.rules.gates import verify
from tagwake.rules.gates.keys import DURATION, DURATION_OR_ZERO, DURATION_PARTS, NO_NAMES, Key, ListKey, folded
from tagwake.rules.gates.table import KEYS

MAX_CHARACTERS = 4096
_MAX_BRACKETS = 32  # the YAML scanner takes a second over a thousand that stay open
_SPACES = str.maketrans("\t\u00a0", "  ", "\u200b")
_TARGET_NAME = re.compile(rf"(?!(?:{NO_NAMES})$)[A-Za-z0-9][A-Za-z0-9_-]{{0,62}}")
_ONE_A_LINE = "write one `key: value` a line, in a YAML block that starts with |"


def _duration(value: object) -> timedelta:
    return parse_duration(str(value))


def _deadline(value: object) -> timedelta:
    if (deadline := _duration(value)) < timedelta(seconds=1):
        raise BadInput("it must be at least 1s")
    return deadline


def _target_name(value: object) -> str | None:
    """Read the value of `notify`. The error leaves it out, since a URL would be a secret."""
    if not _TARGET_NAME.fullmatch(str(value)):
        raise BadInput(
            "it must be none, or one name of letters, digits, '-' and '_', and never a URL; "
            "for the name payments, the notifier has the URLs in TAGWAKE_NOTIFY_PAYMENTS"
        )
    return None if str(value).lower() == "none" else str(value).lower()


_DEADLINE = WithJsonSchema({**DURATION, "pattern": f"^(?=.*[1-9]){DURATION_PARTS}$"})
_Word = BeforeValidator(lambda value: folded(str(value)))
_NOTIFY = WithJsonSchema({"type": "string", "pattern": f"^{_TARGET_NAME.pattern}$"})


def _write(value: object) -> WriteTo:
    if found := next((each for each in WriteTo if folded(each) == folded(str(value))), None):
        return found
    raise BadInput(f"{quoted(value)} is not cluster, git or pull-request")


def _repository(text: str) -> str:
    """The error leaves the value out, since a URL may hold a secret."""
    if not REPOSITORY_NAME.fullmatch(text.lower()):
        raise BadInput("it must be the name that --git-config gives a repository, and never a URL")
    return text.lower()


class _GitKeys(BaseModel, extra="forbid"):
    """The repository, branch and folder that are applied. `file` and `key` say where in them the image is written."""

    repository: Annotated[str, AfterValidator(_repository)] = ""
    branch: Annotated[str, AfterValidator(check_branch)] = ""
    path: Annotated[str, AfterValidator(check_path)] = ""
    file: Annotated[str, AfterValidator(check_path)] = ""
    key: str = ""
    release: str = Field(
        default="", pattern=r"^[a-z0-9][a-z0-9.-]{0,52}$", description="The name of a chart's release."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.repository) != bool(self.path) or (self.branch and not self.repository):
            raise BadInput("repository and path go together, as in {repository: ops, branch: main, path: apps/shop}")
        return self


class _OwnKeys(BaseModel):
    """Which releases a workload takes, how their rollouts are judged, and what follows a failure."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", defer_build=True)

    on_failure: Annotated[Literal["stay", "rollback"], _Word] = "stay"
    deadline: Annotated[timedelta | None, BeforeValidator(_deadline), _DEADLINE] = Field(
        default_factory=lambda: None,  # so that the schema names no default
        description="No progress for this long, from 1s to 3650d, is a failure. "
        "By default progressDeadlineSeconds, or 10m.",
    )
    soak: Annotated[timedelta, BeforeValidator(_duration), WithJsonSchema(DURATION_OR_ZERO)] = Field(
        default_factory=lambda: DEFAULT_SOAK,
        description="A release is healthy once its pods have stayed ready for this long, up to 3650d. "
        "By default 30s, or 5m where verify asks Prometheus.",
    )
    write: Annotated[WriteTo, BeforeValidator(_write), WithJsonSchema({"enum": list(WriteTo)})] = Field(
        default_factory=lambda: WriteTo.CLUSTER,
        description="Releases are patched into the cluster, committed to Git, or offered in a pull request.",
    )
    git: _GitKeys = Field(
        default_factory=_GitKeys, description="Its place in Git, where Argo CD or Flux in this cluster cannot say."
    )
    notify: Annotated[str | None, BeforeValidator(_target_name), _NOTIFY] = Field(
        default_factory=lambda: None,
        description="Its outcomes also go to the URLs in TAGWAKE_NOTIFY_NAME. none lifts a Namespace's default.",
    )


def _field(key: Key[Any]) -> Any:
    """Make a pydantic field of a gate's key."""
    checked = Annotated[Any, PlainValidator(key.read), WithJsonSchema(key.schema)]
    return checked, Field(default_factory=lambda: key.default, description=key.description)


RolloutAnnotation = create_model(
    "RolloutAnnotation", __base__=_OwnKeys, __doc__=_OwnKeys.__doc__, **{key.name: _field(key) for key in KEYS}
)
_KEYS = [to_camel(name) for name in RolloutAnnotation.model_fields]
_LISTS = [key.name for key in KEYS if isinstance(key, ListKey)]


def rules_of(
    own: str | None, namespace: NamespaceRules = NO_NAMESPACE_RULES, misspelt: str | None = None
) -> RolloutRules | None:
    """Return a workload's rules, whose keys replace its Namespace's one by one. None if neither has any."""
    rules = None if own is None and namespace.rollout is None else parse_rollout(own or "", namespace.rollout or "")
    problem = namespace.problem or misspelt or (namespace.misspelt and f"on its Namespace, {namespace.misspelt}")
    return RolloutRules(problem=problem, last_known=rules) if problem else rules


@lru_cache(maxsize=1024)
def parse_rollout(text: str, defaults: str = "") -> RolloutRules:
    keys: dict[str, object] = {}
    for place, each in ((f"its Namespace's {ROLLOUT}", defaults), (ROLLOUT, text)):
        try:
            keys |= _read(each) if each else {}
            given = RolloutAnnotation.model_validate(keys)
        except (BadInput, ValidationError) as error:
            return RolloutRules(problem=f"{place}: {causes(error) if isinstance(error, ValidationError) else error}")
    is_measured = any(not name.startswith(JOB_PREFIX) for name in getattr(given, verify.KEY.name))
    if given.write is WriteTo.CLUSTER and "write" not in keys and keys.get("git"):
        return RolloutRules(problem=f"{ROLLOUT}: git names a place, so also say write: git or write: pull-request")
    return RolloutRules(
        rolls_back=given.on_failure == "rollback",
        deadline=given.deadline,
        soak=MEASURED_SOAK if is_measured and "soak" not in keys else given.soak,
        gates=tuple((key.name, value) for key in KEYS if (value := getattr(given, key.name))),
        write=given.write,
        git=GitHint(**given.git.model_dump()),
        notify=given.notify,
    )


def _read(text: str) -> dict[str, object]:
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"it has more than {MAX_CHARACTERS} characters")
    if text.count("[") + text.count("{") > _MAX_BRACKETS:
        raise BadInput(f"it has more than {_MAX_BRACKETS} opening brackets")
    plain = textwrap.dedent("\n".join(text.translate(_SPACES).splitlines()))
    try:
        # Nodes, not values: YAML would read 9:00 as a number, and keep only the last of two equal keys.
        root = yaml.compose(plain, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        stray = stray_character(re.sub(r"(?m)(^| )#.*", "", plain))  # a comment may hold anything
        raise BadInput(f"it is not YAML{line}; {stray or _ONE_A_LINE}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two for an escape beyond Unicode
        raise BadInput(f"it is not YAML; {_ONE_A_LINE}") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        advice = stray_character(plain) or f"{_ONE_A_LINE}, with a space after the colon"
        raise BadInput(f"{quoted(plain.strip())} has no keys; {advice}")
    given: dict[str, object] = {}
    for name, value in root.value:
        key = _known_key(_text(name, "a key"))
        if key in given:
            raise BadInput(f"{key} is given twice")
        if key == "git":
            given[key] = _git_keys(value)
        elif key in _LISTS and isinstance(value, yaml.SequenceNode):
            given[key] = [_item(each, key) for each in value.value]
        else:
            given[key] = _item(value, key) if key in _LISTS else _text(value, key)
        # A template whose variable is unset leaves this, and a gate must not vanish with it.
        if given[key] == "":
            raise BadInput(f"{key} has no value" + ("; for none, write []" if key in _LISTS else ""))
    return given


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BadInput(f"{what} must be one value, not a list or a map")
    start = node.start_mark
    if str(start.buffer).startswith("!", start.pointer):  # YAML would read `!Fri 9-17` as every day
        raise BadInput(f"{what} must not start with !")
    if stray := stray_character(node.value):
        raise BadInput(f"{what}: {stray}")
    return str(node.value)


def _git_keys(node: yaml.Node) -> dict[str, str]:
    if not isinstance(node, yaml.MappingNode):
        raise BadInput("git must be a map, such as {repository: ops, branch: main, path: apps/shop}")
    given = {_text(name, "a key of git").lower(): _text(value, "a value of git") for name, value in node.value}
    if len(given) < len(node.value) or not all(given.values()):
        raise BadInput("git has a key twice, or with no value")
    return given


def _item(node: yaml.Node, key: str) -> str:
    """Return one item of a list as text. YAML reads `- eu: staging` as a map."""
    if key == "after" and isinstance(node, yaml.MappingNode) and len(node.value) == 1:
        return ":".join(_text(part, f"an item of {key}") for part in node.value[0])
    return _text(node, f"an item of {key}")


def _known_key(typed: str) -> str:
    by_letters = {folded(key): key for key in _KEYS}
    if key := by_letters.get(folded(typed)):
        return key
    near = difflib.get_close_matches(folded(typed), by_letters, 1)
    advice = f"did you mean {by_letters[near[0]]}?" if near else f"the keys are {', '.join(_KEYS)}"
    raise BadInput(f"the key {quoted(typed)} is unknown; {advice}")
