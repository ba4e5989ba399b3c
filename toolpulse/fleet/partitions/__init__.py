"""A partition's monitor, its input and its stored data."""
