"""The checks that every explorer and reward model passes, feint's own and yours.

>>> check("squarecb:scale=5")
"""

from collections.abc import Collection

from feint import explorers, models
from feint.conformance.checks import CHECKS, Subject
from feint.models._catalogue import unknown

__all__ = ["CHECKS", "check", "check_model"]


def check(explorer: str | explorers.Explorer | None = None, *, skip: Collection[str] = ()) -> None:
    """Raise an AssertionError that lists every check that an explorer fails.

    With no explorer, all of `feint.explorers.names()` are checked. `skip` names checks in `CHECKS`.
    """
    for name in skip:
        if name not in CHECKS:
            raise unknown("check", name, list(CHECKS))
    failures: list[tuple[str, Exception]] = []
    for recipe in explorers.names() if explorer is None else [explorer]:
        subject = Subject(explorers.make(recipe))
        for name in (name for name in CHECKS if name not in skip):
            try:
                CHECKS[name](subject)
            except Exception as error:
                who = type(subject.explorer).__name__
                failures.append((f"{who} fails {name}: {type(error).__name__}: {error}", error))
    if failures:
        raise AssertionError("\n".join(line for line, _ in failures)) from failures[0][1]


def check_model(model: str | models.Model, *, skip: Collection[str] = ()) -> None:
    """Check a reward model under SquareCB and, if it defines `doubt`, under LinUCB."""
    model = models.make(model)
    check(explorers.SquareCB(model=model), skip=skip)
    if type(model).doubt is not models.Model.doubt:
        check(explorers.LinUCB(model=model), skip=skip)
