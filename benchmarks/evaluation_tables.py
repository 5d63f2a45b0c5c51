"""The error of each estimator on logs made from labelled tables, and the Open Bandit check.

Usage: python benchmarks/evaluation_tables.py DATA [RUNS]

Half of a table trains a classifier, which is the policy to be judged. The other half is logged
again and again, with reward 1 for the right label. The truth is the policy's accuracy on that half.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale

import feint
from feint.formats import Batch, Log

TABLES, MOST_ROWS = 40, 4000
ESTIMATORS = ("ips", "snips", "auto")


def chosen_tables(folder):
    """Evenly spaced, by name, among those with 1,000 rows or more and 100 features at most."""
    index = pl.read_csv(folder / "index.csv").filter(
        pl.col("rows") >= 1000, pl.col("features") <= 100
    )
    names = index.unique("family", keep="first").sort("name")["name"]
    return names[np.linspace(0, len(names) - 1, min(TABLES, len(names))).round().astype(int)]


def prepared(path):
    """The logged half's contexts and labels, and the loggers and policies from the other half."""
    frame = pl.read_csv(path, infer_schema_length=None)
    frame = frame.sample(min(len(frame), MOST_ROWS), shuffle=True, seed=0)
    labels = frame["target"].rank("dense").to_numpy().astype(np.int64) - 1
    contexts, half, count = frame.drop("target"), len(frame) // 2, labels.max() + 1
    texts = [column.name for column in contexts if column.dtype == pl.String]
    numbers = (contexts.to_dummies(texts) if texts else contexts).cast(pl.Float64).to_numpy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        numbers = np.nan_to_num(scale(numbers))
        strong, weak = (
            np.eye(count)[model.fit(numbers[:half], labels[:half]).predict(numbers[half:])]
            for model in (LogisticRegression(), GaussianNB())
        )
    even = np.full(strong.shape, 1 / count)
    cases = {
        "uniform log, classifier": (even, strong),
        "skewed log, classifier": (0.7 * weak + 0.3 * even, strong),
        "skewed log, uniform policy": (0.7 * weak + 0.3 * even, even),
    }
    return contexts[half:], labels[half:], cases


def errors(contexts, labels, logger, target, runs):
    """Each estimator's root mean squared error, and how often auto's interval covers."""
    rng, rows, actions = np.random.default_rng(0), np.arange(len(labels)), range(logger.shape[1])
    truth, found, covered = target[rows, labels].mean(), [], []
    # The policy sees the contexts in order, and answers with what the classifier said of each.
    answers = target.argmax(axis=1).tolist()
    for _ in range(runs):
        chosen = (rng.random((len(rows), 1)) > logger.cumsum(axis=1)[:, :-1]).sum(axis=1)
        rewards = (chosen == labels).astype(float)
        log = Log([Batch(contexts, list(actions), chosen, rewards, logger[rows, chosen])])
        results = []
        for estimator in ESTIMATORS:
            answer = iter(answers).__next__
            policy = (lambda *_, answer=answer: answer()) if target.max() == 1 else "uniform"
            results.append(feint.evaluate(log, policy, estimator=estimator))
        found.append([result.value for result in results])
        covered.append(results[-1].low <= truth <= results[-1].high)
    return *np.sqrt(np.mean((np.array(found) - truth) ** 2, axis=0)), np.mean(covered)


def tables(folder, runs):
    results, names = {}, chosen_tables(folder)
    for name in names:
        contexts, labels, cases = prepared(folder / f"{name}.csv.gz")
        for case, (logger, target) in cases.items():
            results.setdefault(case, []).append(errors(contexts, labels, logger, target, runs))
    print(f"{len(names)} tables, {runs} logs of each\n")
    print("| case | IPS | SNIPS | auto | auto over IPS | median table | at half or less | covers |")
    print("| --- " * 8 + "|")
    results["all"] = [row for rows in results.values() for row in rows]
    for case, rows in results.items():
        ips, snips, auto, covers = np.array(rows).T
        print(
            f"| {case} | {ips.mean():.4f} | {snips.mean():.4f} | {auto.mean():.4f} "
            f"| {auto.mean() / ips.mean():.2f} | {np.median(auto / ips):.2f} "
            f"| {np.mean(auto <= ips / 2):.0%} | {covers.mean():.1%} |"
        )


def open_bandit(folder):
    print("\n| campaign | slots | uniform log | estimate | interval | effective rows |")
    print("| --- " * 6 + "|")
    for campaign in ("all", "men", "women"):
        uniform, sampled = (
            folder / kind / campaign / f"{campaign}.csv.gz" for kind in ("random", "bts")
        )
        seen = pl.read_csv(uniform, columns=["position", "click"])
        for slot, clicks in ((None, seen), ("position", seen.filter(position=1))):
            log = feint.read_log(
                sampled,
                action="item_id",
                reward="click",
                probability="propensity_score",
                context=[f"user_feature_{number}" for number in range(4)],
                slot=slot,
            )
            result = feint.evaluate(log, "uniform")
            print(
                f"| {campaign} | {'first' if slot else 'all'} | {clicks['click'].mean():.2%} "
                f"| {result.value:.2%} | {result.low:.2%} to {result.high:.2%} "
                f"| {result.effective_rows:.0f} |"
            )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    tables(data / "classification", int(sys.argv[2]) if len(sys.argv) > 2 else 10)
    open_bandit(data / "logged" / "obd")
