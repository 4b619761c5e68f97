"""Builds the code that is uploaded to Lambda."""
