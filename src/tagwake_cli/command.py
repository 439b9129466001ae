"""Makes a click command of an async function and a model of its flags.

Each field of the model is one flag: its name, type and default are the field's, and the rest is in its annotation.

    class PlanFlags(Flags):
        offline: Annotated[bool, option(is_flag=True, help="Contact no registry.")] = False
"""

import asyncio
import inspect
import sys
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import click
from pydantic import BaseModel, ConfigDict, ValidationError

from tagwake.errors import BadInput


class Flags(BaseModel):
    """The base of each command's flags, and of the groups that several commands share."""

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)

    @classmethod
    def checked(cls, given: Mapping[str, object]) -> Self:
        """Validate the values from click, and raise BadInput with the name of the flag at fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            flag = f"{_flag(str(fault['loc'][0]))}: " if fault["loc"] else ""
            raise BadInput(flag + fault["msg"].removeprefix("Value error, ")) from None


@dataclass(frozen=True, eq=False)
class Parameter:
    """How a field appears on the command line. `options` go to click."""

    options: dict[str, Any]
    short: tuple[str, ...] = ()
    is_argument: bool = False
    from_environment: bool = False

    def for_click(self, name: str, default: Mapping[str, Any]) -> click.Parameter:
        if self.is_argument:
            return click.Argument([name], **self.options)
        variable: dict[str, Any] = {"envvar": f"TAGWAKE_{name.upper()}", "show_envvar": True}
        flag = _flag(name)
        if self.options.get("is_flag") and default.get("default"):  # what is on by default needs a way to turn it off
            flag += f"/{_flag(f'no_{name}')}"
        return click.Option(
            [name, flag, *self.short], **default, **(variable if self.from_environment else {}), **self.options
        )


def argument(**options: Any) -> Parameter:
    return Parameter(options, is_argument=True)


def option(*short: str, **options: Any) -> Parameter:
    return Parameter(options, short)


def setting(*short: str, **options: Any) -> Parameter:
    """Return an option that can also be set by a TAGWAKE_* variable."""
    return Parameter(options, short, from_environment=True)


def several(*short: str, **options: Any) -> Parameter:
    """Return a setting that may be repeated, or hold a list with commas."""
    return setting(*short, multiple=True, callback=with_commas, **options)


def with_commas(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.strip() for value in values for item in value.split(",") if item.strip()))


F = TypeVar("F", bound=Flags)


def command(model: type[F]) -> Callable[[Callable[[F], Coroutine[Any, Any, int]]], click.Command]:
    """Make a command of a function, which gives it its name and its help, and returns the exit code."""

    def make(function: Callable[[F], Coroutine[Any, Any, int]]) -> click.Command:
        def call(**given: object) -> None:
            flags = model.checked(given)
            sys.exit(asyncio.run(function(flags)))

        parameters = []
        # The command's own flags come first, and then each group in the order of its bases.
        for name in dict.fromkeys(name for base in model.__mro__ for name in inspect.get_annotations(base)):
            if (field := model.model_fields.get(name)) is None:
                continue
            (parameter,) = (each for each in field.metadata if isinstance(each, Parameter))
            parameters.append(
                parameter.for_click(name, {"required": True} if field.is_required() else {"default": field.default})
            )
        return click.Command(function.__name__, callback=call, params=parameters, help=function.__doc__)

    return make


def _flag(field: str) -> str:
    return "--" + field.removesuffix("_").replace("_", "-")  # as in for_, since `for` is taken
