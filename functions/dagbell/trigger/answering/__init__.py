"""Answers the CLI's questions, which include the checks of `dagbell doctor`."""
