"""The model that a ledger implies, worked out slowly from its tables with the public API alone."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import psycopg

from feint import Bandit, Decision


def query(store, sql):
    is_url = "://" in store
    with closing(
        psycopg.connect(store) if is_url else sqlite3.connect(f"{store}/ledger.sqlite")
    ) as db:
        return db.execute(sql).fetchall()


def lessons(store, now, wait, default=0.0, aggregation="earliest"):
    """Each event that is final by `now`, with its reward, in the order of learning."""
    signals = {}
    for event, *signal in query(store, "SELECT event, time, reward FROM feint_signals"):
        signals.setdefault(event, []).append(signal)
    found = []
    for row in query(store, "SELECT * FROM feint_decisions"):
        time, event, mode, deferred, _, drawn, chances, request = row
        timely = sorted(one for one in signals.get(event, []) if time < one[0] <= time + wait)
        rewards = [one for one in timely if one[1] is not None]
        activations = [at for at, value in timely if value is None] if deferred else [time]
        if not activations or mode == "LoggingOnly":
            continue
        if rewards and aggregation == "earliest":
            final, reward = max(rewards[0][0], activations[0]), rewards[0][1]
        else:
            final, reward = time + wait, sum(value for _, value in rewards) if rewards else default
        if final <= now:
            reward = float(drawn == 0) if mode == "Apprentice" else reward
            found.append((final, time, decision(event, drawn, chances, request), reward))
    return [lesson[2:] for lesson in sorted(found)]


def decision(event, drawn, chances, request):
    request, chances = json.loads(request), np.frombuffer(chances, "<f8").tolist()
    actions = [a for a in request["actions"] if a["id"] not in request.get("excludedActions", [])]

    def merged(objects):
        return {name: value for one in objects for name, value in one.items()}

    record = {
        "id": event,
        "time": 0,
        "context": merged(request.get("contextFeatures", [])),
        "action": actions[drawn]["id"],
        "probability": chances[drawn],
        "actions": [action["id"] for action in actions],
        "probabilities": chances,
        "action_features": [merged(action["features"]) for action in actions],
    }
    return Decision.from_json(json.dumps(record))


def taught(first_model, lessons):
    bandit = Bandit.from_bytes(first_model)
    for decision, reward in lessons:
        bandit.learn(decision, reward)
    return bandit


def first_model(store):
    return stored_model(store, "origin")


def stored_model(store, role):
    model = f"SELECT model FROM feint_snapshots WHERE role = '{role}'"
    pieces = query(store, f"SELECT number, piece FROM feint_pieces WHERE model = ({model})")
    return b"".join(piece for _, piece in sorted(pieces))


def state(bandit):
    """Every bit of a model, apart from its random stream and its least exploration."""
    copy = Bandit.from_bytes(bandit.to_bytes(), seed=0)
    copy.min_exploration = 0
    return copy.to_bytes()
