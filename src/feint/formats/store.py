"""A decision service's store as a log."""

import os
from collections.abc import Iterator, Sequence

from feint.formats.batch import Event, Offer
from feint.formats.log import Log
from feint.formats.table import Action
from feint.store.clock import SECOND
from feint.store.history import History
from feint.store.requests import integers_among, read_question, shown


def read_store(store: str | os.PathLike[str], known_actions: Sequence[Action] = ()) -> Log:
    """The events whose rewards are final, as they stand now. Each slot is a row.

    `store` is a folder or a URL, followed by `/loops/NAME` for a loop other than the default.
    """
    history, integers = History(store), integers_among(known_actions)

    def rows() -> Iterator[Event]:
        for number, (event, rewards) in enumerate(history, 1):
            question = read_question(event.request, event.is_multi_slot, integers)
            choices, unit, group = (
                shown(event, question),
                question.request.unit,
                event.draws[0].group,
            )
            for slot, ((place, menu, id, chances, costs), reward) in enumerate(
                zip(choices, rewards, strict=True)
            ):
                yield Event(
                    place.context,
                    menu.actions[id],
                    reward,
                    chances[list(menu.actions).index(id)],
                    Offer(list(menu.features), list(menu.features.values())),
                    chances,
                    slot=slot if event.is_multi_slot else None,
                    randomised=event.mode == "Online",
                    id=event.row_id(slot),
                    time=event.date / SECOND,
                    line=number,
                    unit=None if unit is None else str(unit),
                    held_out=group is not None and group.held_out,
                    costs=costs,
                    page=event.id if event.is_multi_slot else None,
                )

    return Log(Log.of(rows, history.name, "event").__iter__, history.name, ordered=True)
