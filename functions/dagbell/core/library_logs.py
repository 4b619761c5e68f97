"""Keeps libraries from logging what passes through them."""

import logging


def silence_libraries() -> None:
    """At debug level these log whole requests, which hold messages and secrets."""
    for name in ("boto3", "botocore", "google", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
