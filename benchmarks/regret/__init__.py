"""Regret on public data, beside tuned peers. docs/regret.md has the protocols."""
