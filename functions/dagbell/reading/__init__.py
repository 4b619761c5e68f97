"""Turns a message's body into events that hold nothing but IDs."""
