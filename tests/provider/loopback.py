"""Tells Airflow its host's name. The scheduler imports this before it forks any worker."""

# Each task would otherwise spend seconds on importing these again.
import airflow.providers.amazon.aws.hooks.sqs
import airflow.providers.amazon.aws.sensors.sqs  # noqa: F401


def hostname():
    return "127.0.0.1"
