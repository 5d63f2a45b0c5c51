"""Write the models that every later release must open. Run it only for a new format version.

python tests/bandit/make_stored.py [EXPLORER ...]
"""

import json
import lzma
import sys
from pathlib import Path

import numpy as np

import feint
from feint.bandit.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "stored"
GARMENTS = {"coat": {"warmth": 3.0}, "cap": {"warmth": 1.0}}
MODELS = {"learned": list(GARMENTS), "linucb": GARMENTS}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for explorer in sys.argv[1:] or MODELS:
        bandit = feint.Bandit(MODELS[explorer], explorer=explorer, min_exploration=0.1, seed=0)
        random = np.random.default_rng(0)
        for _ in range(40):
            sky = ["snow", "sun"][random.integers(2)]
            context = {"sky": sky, "wind": random.normal(), "user": {"tags": ["new", "app"]}}
            decision = bandit.decide(context)
            bandit.learn(decision, 5.0 * ((decision.action == "coat") == (sky == "snow")))
        path = FOLDER / f"{explorer}-{FORMAT_VERSION}.feint.xz"
        path.write_bytes(lzma.compress(bandit.to_bytes()))
        answers = {
            "context": context,
            "probabilities": bandit.probabilities(context),
            "expected_rewards": bandit.expected_rewards(context),
            "decision": bandit.decide(context).to_json(),
        }
        path.with_suffix(".json").write_text(json.dumps(answers, indent=1) + "\n")
