"""Write the store that every later release must open. Run it only for a new format version.

PYTHONPATH=tests python -m service.make_stored
"""

import lzma
import tempfile
from pathlib import Path

from service.harness import Server

from feint.service.ledger import VERSION


def play(server):
    server.configure(explorationPercentage=1, rewardWaitTime="PT5S", defaultReward=-1)
    for number in range(60):
        sky, right = [("snow", "coat"), ("sun", "cap")][number % 2]
        answer = server.rank("coat", "cap", eventId=f"e{number}", contextFeatures=[{"sky": sky}])
        server.reward(answer["eventId"], float(answer["rewardActionId"] == right))
    server.rank(eventId="late", excludedActions=["b"])
    server.rank(eventId="never shown", deferActivation=True)
    server.reach(learned_events=61, never_activated_events=1)
    server.reward("late", 0.5)
    server.reach(late_rewards=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with Server(folder, "--explorer", "epsilon-greedy") as server:
            play(server)
            server.stop()
        assert not Path(folder, "ledger.sqlite-wal").exists()
        packed = lzma.compress(Path(folder, "ledger.sqlite").read_bytes())
    (Path(__file__).parent / "stored" / f"ledger-{VERSION}.sqlite.xz").write_bytes(packed)
