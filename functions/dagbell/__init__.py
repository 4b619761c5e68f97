"""One Airflow DAG run per event, with only record IDs.

The names listed here are the package's public interface. Its modules are not.
"""

from typing import TYPE_CHECKING

from dagbell.core.errors import ConfigError, DagbellError, PublishError

if TYPE_CHECKING:
    from dagbell.sqs.publisher import Publisher
else:

    def __getattr__(name: str) -> type:
        """`Publisher` brings boto3 with it, which would slow the commands that need no AWS."""
        if name != "Publisher":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from dagbell.sqs.publisher import Publisher  # noqa: PLC0415

        return Publisher


__all__ = ["ConfigError", "DagbellError", "PublishError", "Publisher"]
