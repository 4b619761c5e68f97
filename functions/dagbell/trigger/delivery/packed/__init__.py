"""Packs a batch's events into shared runs."""
