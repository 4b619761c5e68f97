"""Turns chunks into runs, in the workflow's one way: direct, packed, gathered or arrivals."""
