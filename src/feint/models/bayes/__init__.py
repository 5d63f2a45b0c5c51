"""The pieces of the `hierarchical` model."""
