"""The parts of the `ensemble` reward model."""
