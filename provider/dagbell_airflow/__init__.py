"""dagbell's Airflow provider. The names listed here are its public interface."""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dagbell_airflow.helpers import record_ids, record_ids_params
    from dagbell_airflow.sensor import RecordIdSensor

__all__ = ["RecordIdSensor", "record_ids", "record_ids_params"]


def __getattr__(name: str) -> Any:  # noqa: ANN401
    """Import on first use, because Airflow loads this package before it has finished starting."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(
        import_module(f"{__name__}.{'sensor' if name[0].isupper() else 'helpers'}"), name
    )


def get_provider_info() -> dict[str, object]:
    return {
        "package-name": "dagbell",
        "name": "dagbell",
        "description": "A sensor for SQS that keeps only record IDs.",
        "versions": [metadata.version("dagbell")],
        "integrations": [{"integration-name": "dagbell"}],
        "sensors": [{"integration-name": "dagbell", "python-modules": [f"{__name__}.sensor"]}],
        "triggers": [{"integration-name": "dagbell", "python-modules": [f"{__name__}.trigger"]}],
    }
