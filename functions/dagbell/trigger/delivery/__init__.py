"""The ways in which events become runs. Each one is a `Deliver`, and handler.py picks it."""
