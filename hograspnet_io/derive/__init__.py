"""Adding to a store what can be computed from it."""
