"""Reads a batch of messages, and decides which are deleted, delayed or made dead letters."""
