"""Protocols: the ways in which a store's rows are split into train, val and test."""
