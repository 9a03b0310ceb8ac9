"""Rating predictions."""
