"""The measured rewards, each from its source to a frame.

A matrix has a column `r_ACTION` for each action. A trial has `action`, `reward` and `probability`.
"""

import json
import re
import zipfile
from functools import partial

import numpy as np
import pandas as pd

from .downloads import read_arff

_LARGE_MODEL_COST = 0.12
_ROUTERDC = (
    "mmlu_test gsm8k-train gsm8k-test cmmlu_test arc_challenge_train arc_challenge_test "
    "humaneval_train humaneval_test"
)
_ALPACA_MODELS = """
    FuseChat-Gemma-2-9B-Instruct FuseChat-Llama-3.1-8B-Instruct FuseChat-Llama-3.2-1B-Instruct
    FuseChat-Llama-3.2-3B-Instruct FuseChat-Qwen-2.5-7B-Instruct Mixtral-8x7B-Instruct-v0.1_concise
    OpenHermes-2.5-Mistral-7B Qwen-14B-Chat alpaca-7b alpaca-farm-ppo-human
    alpaca-farm-ppo-sim-gpt4-20k baize-v2-13b chatglm2-6b claude-2.1 claude-2.1_concise claude-2
    claude-instant-1.2 claude falcon-40b-instruct falcon-7b-instruct gemma-2b-it gemma-7b-it
    gpt-3.5-turbo-0301 gpt-3.5-turbo-1106 gpt-3.5-turbo-1106_concise gpt-3.5-turbo-1106_verbose
    gpt4_0613_concise humpback-llama2-70b jina-chat minichat-3b nous-hermes-13b oasst-rlhf-llama-33b
    oasst-sft-llama-33b oasst-sft-pythia-12b openbuddy-falcon-40b-v9 openbuddy-llama-30b-v7.1
    openbuddy-llama2-13b-v11.1 openbuddy-llama2-70b-v10.1 phi-2-sft pythia-12b-mix-sft
    text_davinci_003 ultralm-13b vicuna-13b-v1.5-togetherai vicuna-13b-v1.5 vicuna-13b
    vicuna-7b-v1.3 vicuna-7b-v1.5 vicuna-7b wizardlm-13b
"""


def _as_rewards(table):
    return table.rename(columns=lambda name: "r_" + re.sub(r"[^\w.]", "_", name.rpartition("/")[2]))


def upworthy(downloads):
    """Every second test of the archive."""
    source = "ains-arch/upworthy-hierarchy"
    impressions, clicks = (
        pd.read_csv(downloads.file(source, f"cleaned_data/{letter}_matrix.csv"), index_col=0).values
        for letter in "ny"
    )
    at = test, action = np.nonzero(impressions)
    columns = {"test": test, "action": action, "impressions": impressions[at], "clicks": clicks[at]}
    return pd.DataFrame(columns)[test % 2 == 0].astype(int)


def hillstrom(downloads):
    name = "Kevin_Hillstrom_MineThatData_E-MailAnalytics_DataMiningChallenge_2008.03.20.csv"
    table = pd.read_csv(downloads.url(f"http://www.minethatdata.com/{name}"))
    arms = {"Mens E-Mail": "mens", "Womens E-Mail": "womens", "No E-Mail": "none"}
    contexts = table.drop(columns=["segment", "visit", "conversion", "spend"])
    return contexts.assign(action=table.segment.map(arms), reward=table.visit, probability=1 / 3)


def starbucks(downloads):
    """A purchase earns 10, and a promotion costs 0.15."""
    source, folder = "joshxinjie/Data_Scientist_Nanodegree", "starbucks_portfolio_exercise"
    files = (downloads.file(source, f"{folder}/{name}.csv") for name in ("training", "Test"))
    table = pd.concat(map(pd.read_csv, files))
    promoted = table.Promotion == "Yes"
    return table.filter(regex=r"^V\d").assign(
        action=np.where(promoted, "promotion", "none"),
        reward=10.0 * table.purchase - 0.15 * promoted,
        probability=0.5,
    )


def aslib(scenario, time_limit, downloads):
    """A solver's reward is minus its time, or minus ten times the limit if it did not finish."""
    features, runs = (
        read_arff(downloads.file("coseal/aslib_data", f"{scenario}/{name}.arff"))
        for name in ("feature_values", "algorithm_runs")
    )
    runs["reward"] = -runs.runtime.where(runs.runstatus == "ok", 10 * time_limit)
    rewards = _as_rewards(runs.pivot_table("reward", "instance_id", "algorithm"))
    features = features.drop(columns="repetition").groupby("instance_id").first()
    return features.add_prefix("f_").join(rewards, how="inner")


def routellm(downloads):
    """Whether each of two models answered a question of MMLU or GSM8K rightly."""
    archive = zipfile.ZipFile(downloads.url("https://github.com/lm-sys/RouteLLM/archive/HEAD.zip"))
    wanted = re.compile(r"evals/(mmlu/responses/.*|gsm8k/gsm8k_responses)\.csv$")
    names = sorted(filter(wanted.search, archive.namelist()))
    table = pd.concat(pd.read_csv(archive.open(name)) for name in names)
    small, large = (
        table[name] * 1.0 for name in ("mixtral-8x7b-instruct-v0.1", "gpt-4-1106-preview")
    )
    columns = {"r_mixtral_8x7b": small, "r_gpt_4_1106": large - _LARGE_MODEL_COST}
    return table[["prompt"]].set_axis(["text"], axis=1).assign(**columns)


def routerdc(downloads):
    paths = (f"datasets/split2_model7/{name}.json" for name in _ROUTERDC.split())
    rows = [row for path in paths for row in json.load(downloads.file("shuhao02/RouterDC", path))]
    rewards = _as_rewards(pd.DataFrame([row["scores"] for row in rows]))
    return rewards.assign(text=[row["question"] for row in rows]).drop_duplicates("text")


def alpacaeval(downloads):
    """The chance, by a model's judgement, that each model's answer beats the reference's."""
    scores = {}
    for model in _ALPACA_MODELS.split():
        path = f"results/{model}/weighted_alpaca_eval_gpt4_turbo/annotations.json"
        rows = json.load(downloads.file("tatsu-lab/alpaca_eval", path))
        scores[model] = {row["instruction"]: row["preference"] for row in rows}
    return _as_rewards(pd.DataFrame(scores).dropna() - 1).reset_index(names="text")


FILES = {
    "upworthy": upworthy,
    "trial-hillstrom": hillstrom,
    "trial-starbucks": starbucks,
    "matrix-aslib-graphs-2015": partial(aslib, "GRAPHS-2015", 1e8),
    "matrix-aslib-sat12-indu": partial(aslib, "SAT12-INDU", 1200),
    "matrix-routing-routellm": routellm,
    "matrix-routing-routerdc": routerdc,
    "matrix-routing-alpacaeval": alpacaeval,
}
