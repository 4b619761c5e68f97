"""dagbell's Airflow provider. The names listed here are its public interface."""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dagbell_airflow.arrivals.sensor import RecordArrivalSensor
    from dagbell_airflow.helpers import record_ids, record_ids_params
    from dagbell_airflow.sensor import RecordIdSensor

__all__ = ["RecordArrivalSensor", "RecordIdSensor", "record_ids", "record_ids_params"]

_SENSOR_MODULES = {"RecordArrivalSensor": "arrivals.sensor", "RecordIdSensor": "sensor"}


def __getattr__(name: str) -> Any:  # noqa: ANN401
    """Import on first use, because Airflow loads this package before it has finished starting."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_SENSOR_MODULES.get(name, 'helpers')}"), name)


def get_provider_info() -> dict[str, object]:
    return {
        "package-name": "dagbell",
        "name": "dagbell",
        "description": "Sensors for SQS that keep only record IDs.",
        "versions": [metadata.version("dagbell")],
        "integrations": [{"integration-name": "dagbell"}],
        "sensors": _modules("sensor"),
        "triggers": _modules("trigger"),
    }


def _modules(name: str) -> list[dict[str, object]]:
    modules = [f"{__name__}.{name}", f"{__name__}.arrivals.{name}"]
    return [{"integration-name": "dagbell", "python-modules": modules}]
