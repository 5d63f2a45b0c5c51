"""Build explorers and reward models from text such as `squarecb:scale=5,model=ridge`."""

import copy
import inspect
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Generic, TypeVar, get_args, get_type_hints

Member = TypeVar("Member")


def unknown(kind: str, given: str, known: list[str]) -> ValueError:
    nearest = get_close_matches(given.lower(), known, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(known)}." if known else "There are none."
    return ValueError(f"There is no {kind} {given!r}.{hint} {choices}")


@cache
def _public_modules(package: str) -> list[str]:
    modules = iter_modules(import_module(package).__path__)
    return [m.name.replace("_", "-") for m in modules if not m.ispkg and m.name[0] != "_"]


class Catalogue(Generic[Member]):
    """A package in which each public module defines one member, and gives it its name."""

    def __init__(self, package: str, base: type[Member], kind: str) -> None:
        self.package, self.base, self.kind = package, base, kind

    def names(self) -> list[str]:
        """Every name, in alphabetical order."""
        return list(_public_modules(self.package))

    def member(self, name: str) -> type[Member]:
        if name not in self.names():
            raise unknown(self.kind, name, self.names())
        module = import_module(f"{self.package}.{name.replace('-', '_')}")
        classes = (value for value in vars(module).values() if inspect.isclass(value))
        return next(
            c for c in classes if issubclass(c, self.base) and c.__module__ == module.__name__
        )

    def class_called(self, class_name: str) -> type[Member]:
        for name in self.names() if class_name[:1].isupper() else ():
            if (member := self.member(name)).__name__ == class_name:
                return member
        raise AttributeError(f"module {self.package!r} has no attribute {class_name!r}")

    def make(self, recipe: "str | Member") -> Member:
        """A new member from `name:parameter=value,...`, or a copy of a given one."""
        if isinstance(recipe, self.base):
            return copy.deepcopy(recipe)
        if not isinstance(recipe, str):
            raise TypeError(
                f"The {self.kind} is {recipe!r}. Give a name, or an instance of "
                f"{self.package}.{self.base.__name__}."
            )
        name, _, settings = (part.strip() for part in recipe.partition(":"))
        member = self.member(name)
        return member(**_arguments(member, name, settings))


def _arguments(member: type, name: str, settings: str) -> dict[str, Any]:
    parameters = inspect.signature(member.__init__).parameters  # type: ignore[misc]
    hints = get_type_hints(member.__init__)  # type: ignore[misc]
    known = [parameter for parameter in parameters if parameter in hints]
    arguments: dict[str, Any] = {}
    inner: dict[str, list[str]] = {}
    for setting in filter(str.strip, settings.split(",")):
        path, equals, text = (part.strip() for part in setting.partition("="))
        parameter, _, rest = path.replace("-", "_").partition(".")
        if parameter not in known:
            raise unknown(f"{name} parameter", parameter, known)
        if not equals or (parameter in arguments and not rest):
            raise ValueError(f"Give {parameter} one value, as in {name}:{parameter}=VALUE.")
        if rest:
            inner.setdefault(parameter, []).append(f"{rest}={text}")
        else:
            arguments[parameter] = _parse(parameter, text, hints[parameter])
    for parameter, nested in inner.items():
        outer = arguments.get(parameter, parameters[parameter].default)
        if not isinstance(outer, str):
            raise ValueError(f"{parameter} of {name} has no parameters of its own.")
        arguments[parameter] = outer + ("," if ":" in outer else ":") + ",".join(nested)
    return arguments


def _parse(parameter: str, text: str, hint: Any) -> Any:
    kinds = get_args(hint) or (hint,)
    for kind, wanted, parse in (
        (bool, "true or false", lambda text: {"true": True, "false": False}[text.lower()]),
        (float, "a number", float),
        (int, "a whole number", int),
    ):
        if kind in kinds:
            try:
                return parse(text)
            except (KeyError, ValueError):
                raise ValueError(f"{parameter} is {text!r}, but must be {wanted}.") from None
    return text
