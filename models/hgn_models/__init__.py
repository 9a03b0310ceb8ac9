"""Estimators, one trainer for all of them, and metrics that need no model."""
