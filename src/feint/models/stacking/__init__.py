"""What the `ensemble` model stacks on `hierarchical`, and how."""
