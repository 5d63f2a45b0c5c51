"""Regret on public data, beside tuned peers. `python -m benchmarks.regret --help` has the commands."""
