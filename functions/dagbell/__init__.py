"""One Airflow DAG run per event, with only record IDs.

The names listed here are the package's public interface. Its modules are not.
"""

from dagbell.core.errors import ConfigError, DagbellError, PublishError
from dagbell.sqs.publisher import Publisher

__all__ = ["ConfigError", "DagbellError", "PublishError", "Publisher"]
