"""What a bandit needs in production: a hold-out, costs and a budget, slots, and reasons."""
