"""Task generators, and the training of explorers."""
