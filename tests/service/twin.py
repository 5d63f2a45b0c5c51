"""The model that a ledger implies, worked out slowly from its tables with the public API alone."""

import json
import sqlite3
from contextlib import closing
from itertools import groupby

import msgspec
import numpy as np
import psycopg

from feint import Bandit, Decision


def query(store, sql):
    is_url = "://" in store
    with closing(
        psycopg.connect(store) if is_url else sqlite3.connect(f"{store}/ledger.sqlite")
    ) as db:
        return db.execute(sql).fetchall()


def rows_of(store, table, columns, loop="default"):
    its = f"SELECT loop FROM feint_loops WHERE name = '{loop}'"
    return query(store, f"SELECT {columns} FROM feint_{table} WHERE loop = ({its})")


def lessons(store, now, wait, default=0.0, aggregation="earliest", loop="default"):
    """The decisions that are learned by `now`, with their rewards, in the order of learning."""
    signals, events = {}, []
    for event, *signal in rows_of(store, "signals", "event, time, reward, slot", loop):
        signals.setdefault(event, []).append(signal)
    columns = "time, event, mode, deferred, drawn, probabilities, draws, request"
    for time, event, mode, deferred, *draw, slots, request in sorted(
        rows_of(store, "decisions", columns, loop)
    ):
        draws = [one[1:4] for one in msgspec.msgpack.decode(slots)] if slots else [[*draw, None]]
        timely = sorted(one for one in signals.get(event, []) if time < one[0] <= time + wait)
        names = [name for *_, name in draws]
        final, rewards = outcome(time, wait, deferred, timely, names, default, aggregation)
        pairs = []
        for (decision, baseline), reward in zip(
            decisions(event, time, draws, json.loads(request)), rewards, strict=False
        ):
            imitated = float(decision.action == baseline)
            pairs.append((decision, imitated if mode == "Apprentice" else reward))
        events.append((final, time, [] if mode == "LoggingOnly" else pairs, rewards))
    learned, oldest, excused = [], [], 0
    while True:
        while events and sum(one[1] > excused for one in oldest) <= min(2 + len(learned) // 8, 8):
            oldest.append(events.pop(0))
        if not oldest:
            return learned
        first = min(oldest)
        if len(oldest) < 128 and has_complete_run(events[:128], min(first[0] - 1, now)):
            excused = max(excused, *(one[1] for one in oldest))
        elif first[0] > now:
            return learned
        else:
            oldest.remove(first)
            learned += first[2]


def has_complete_run(events, time):
    runs = groupby(events, lambda event: event[0] <= time)
    shown = [[tuple(one[3]) for one in run if one[3]] for final, run in runs if final]
    return any(len(rewards) >= 20 and len(set(rewards)) > 1 for rewards in shown)


def outcome(time, wait, deferred, timely, slots, default, aggregation):
    activations = [at for at, value, slot in timely if (value, slot) == (None, None)]
    activations = activations if deferred else [time]
    paid = [
        [(at, value) for at, value, to in timely if value is not None and (to or slots[0]) == slot]
        for slot in slots
    ]
    final = time + wait
    if aggregation == "earliest" and all(paid) and activations:
        final = max(activations[0], *(some[0][0] for some in paid))
    if withdrawals := [at for at, _, slot in timely if slot == "" and at <= final]:
        return withdrawals[0], []
    combine = {"earliest": lambda v: v[0], "sum": sum, "average": lambda v: sum(v) / len(v)}
    rewards = [combine[aggregation]([v for _, v in some]) if some else default for some in paid]
    return final, rewards if activations else []


def decisions(event, time, draws, request):
    """Each slot's decision and baseline. No slot here is so tight that others must spare it."""

    def merged(objects):
        return {name: value for one in objects for name, value in one.items()}

    gone = list(request.get("excludedActions", []))
    for number, (drawn, chances, name) in enumerate(draws):
        slot = request["slots"][number] if name else {}
        barred = gone + slot.get("excludedActions", [])
        actions = [action for action in request["actions"] if action["id"] not in barred]
        chances = np.frombuffer(chances, "<f8").tolist()
        own = {"slot": merged(slot["features"])} if "features" in slot else {}
        record = {
            "id": event,
            "slot": number if name else None,
            "time": time / 10**6,
            "context": merged(request.get("contextFeatures", [])) | own,
            "action": actions[drawn]["id"],
            "probability": chances[drawn],
            "actions": [action["id"] for action in actions],
            "probabilities": chances,
            "action_features": [merged(action["features"]) for action in actions],
        }
        gone.append(record["action"])
        yield Decision.from_json(json.dumps(record)), slot.get("baselineAction", actions[0]["id"])


def taught(first_model, lessons):
    bandit = Bandit.from_bytes(first_model)
    for decision, reward in lessons:
        bandit.learn(decision, reward)
    return bandit


def stored_model(store, role, loop="default"):
    model = dict(rows_of(store, "snapshots", "role, model", loop))[role]
    pieces = query(store, f"SELECT number, piece FROM feint_pieces WHERE model = {model}")
    return b"".join(piece for _, piece in sorted(pieces))


def state(bandit):
    """A model's rounds and its exact estimates, which a lost or repeated event would move."""
    contexts = [{"x": x, "day": day} for x, day in [(0.1, "M"), (0.5, "T"), (0.9, "F")]]
    contexts += [{"sky": "snow"}, {"sky": "sun"}]
    actions = sorted(bandit.actions) or ["a"]
    return bandit.rounds, [bandit.expected_rewards(context, actions) for context in contexts]
