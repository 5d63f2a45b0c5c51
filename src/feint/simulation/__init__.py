"""Play tasks and compare explorers."""
