"""`Part`: an object whose annotated attributes both Python and kernels can read and write."""

from array import array
from functools import cached_property
from typing import Any, ClassVar, get_args, get_type_hints

import numpy as np

from feint.compiled.fields import SCRATCH, ArrayKind, data_address, scratch_zeros
from feint.compiled.layout import Field, PartType, part_type


def _number(field: Field) -> property:
    """A function for each kind, since a plain Python round reads and writes a hundred numbers."""
    word, kind = field.word, field.kind

    def set_real(part: Any, value: Any) -> None:
        part._reals[word] = float(value)

    def set_word(part: Any, value: Any) -> None:
        part._words[word] = kind(value)

    if kind is float:
        return property(lambda part: part._reals[word], set_real)
    if kind is bool:
        return property(lambda part: part._words[word] != 0, set_word)
    return property(lambda part: part._words[word], set_word)


class _Reference:
    """An array or a child. With no `__get__`, Python reads it from the instance, at full speed."""

    def __init__(self, name: str, field: Field) -> None:
        self.name, self.word, self.kind = name, field.word, field.kind

    def __set__(self, part: Any, value: Any) -> None:
        if isinstance(self.kind, ArrayKind):
            value = np.asarray(value, self.kind.dtype, order="C")
            value = value if value.flags.behaved else value.copy()
            if value.ndim != self.kind.dimensions:
                raise ValueError(
                    f"{self.name} needs {self.kind.dimensions} axes, not {value.ndim}."
                )
            words = (data_address(value), *value.shape)
        else:
            before = part.__dict__.get(self.name, value)
            if not isinstance(value, self.kind) or (
                before is not value and before.compiled_type != value.compiled_type
            ):
                raise TypeError(f"{self.name} cannot become a {type(value).__name__}.")
            words = (value.__index__(),)
        part.__dict__[self.name] = value
        part._words[self.word : self.word + len(words)] = array("q", words)


def _kind_of(hint: Any) -> tuple[Any, bool]:
    base, *marks = get_args(hint) if hasattr(hint, "__metadata__") else (hint,)
    for mark in marks:
        if isinstance(mark, ArrayKind):
            return mark, SCRATCH in marks
    known = base in (int, float, bool) or (isinstance(base, type) and issubclass(base, Part))
    return base if known else None, SCRATCH in marks


class Part:
    """State for kernels. Annotate attributes as int, float, bool, an array kind or another part.

    Numbers start at 0. Kernels assign numbers and write into arrays; only Python replaces an array.
    Other attributes are ordinary Python. A class runs as plain Python if it is defined outside
    feint, whose cache must not depend on it, if it sets `plain`, or if a child does.
    """

    plain: ClassVar[bool] = False
    fields: ClassVar[dict[str, Field]] = {}
    classes: ClassVar[dict[str, type["Part"]]] = {}
    class_name: ClassVar[str]
    _size: ClassVar[int] = 1
    _words: array  # type: ignore[type-arg]

    def __init_subclass__(cls) -> None:
        ours = cls.__module__.startswith("feint.")
        cls.plain = cls.plain or not ours
        cls.class_name = cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"
        if ours and Part.classes.get(cls.class_name, cls).__module__ != cls.__module__:
            raise TypeError(f"Two parts are named {cls.class_name}, and would share their code.")
        Part.classes[cls.class_name] = cls
        cls.fields, cls._size = {}, 1
        # Only feint's own annotations make fields, so a user's need not even resolve.
        hints: dict[str, Any] = {}
        for base in (cls,) if ours else reversed(cls.__mro__):
            if base.__module__.startswith("feint."):
                hints |= get_type_hints(base, include_extras=True)
        for name, hint in hints.items():
            kind, scratch = _kind_of(hint)
            if kind is None:
                continue
            field = cls.fields[name] = Field(cls._size, kind, scratch)
            cls._size += 1 + (kind.dimensions if isinstance(kind, ArrayKind) else 0)
            setattr(
                cls, name, _number(field) if kind in (int, float, bool) else _Reference(name, field)
            )

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        part = super().__new__(cls)
        words = array("q", bytes(8 * cls._size))
        part.__dict__.update(_words=words, _reals=memoryview(words).cast("B").cast("d"))
        return part

    def __index__(self) -> int:
        """The header's address, which is what a kernel is passed."""
        return self._words.buffer_info()[0]

    def children(self) -> dict[str, "Part"]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Part)}

    def replace(self, name: str, child: "Part") -> None:
        """Swap a child for one of another kind. The outermost part must then `recompile`."""
        del vars(self)[name]
        setattr(self, name, child)

    def recompile(self) -> None:
        """Forget what this part and those inside it compile as. Bound kernels are then stale."""
        vars(self).pop("compiled_type", None)
        for child in self.children().values():
            child.recompile()

    @cached_property
    def compiled_type(self) -> PartType | None:
        """What numba knows this part as, or None if it is plain Python."""
        children = {}
        for name, field in self.fields.items():
            if field.kind not in (int, float, bool) and name not in vars(self):
                raise TypeError(f"{type(self).__name__}.__init__ must set {name}.")
            if isinstance(child := vars(self).get(name), Part):
                if child.compiled_type is None:
                    return None
                children[name] = child.compiled_type
        owner: Any = type(self)
        return None if self.plain else part_type(owner, tuple(children.items()))

    def __getstate__(self) -> dict[str, Any]:
        """Every attribute, with a scratch array as its shape and scratch numbers left out."""
        derived = ("_words", "_reals", "compiled_type")
        state = {name: value for name, value in vars(self).items() if name not in derived}
        for name, field in self.fields.items():
            if field.kind in (int, float, bool):
                if not field.scratch:
                    state[name] = getattr(self, name)
            elif field.scratch and name in state:  # `resize` may not have made it yet.
                state[name] = list(state[name].shape)
        return dict(sorted(state.items()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            field = self.fields.get(name)
            if field and field.scratch:
                value = scratch_zeros(value, field.kind.dtype)
            setattr(self, name, value)
