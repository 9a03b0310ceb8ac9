def score() -> None:
    """Rate predictions."""
