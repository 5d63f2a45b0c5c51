"""What a saved bandit is made of. `feint.bandit.storage` has the schema that puts it together."""
