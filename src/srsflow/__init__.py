"""Classification that says when not to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from srsflow.errors import InputError as InputError
    from srsflow.evaluation.metrics import metric_table as metric_table
    from srsflow.evaluation.splits import hold_out as hold_out
    from srsflow.model.estimators.reliable import ReliableClassifier as ReliableClassifier
    from srsflow.model.estimators.swifr import SwifrClassifier as SwifrClassifier
    from srsflow.model.explain import explanation_table as explanation_table
    from srsflow.model.probability import reliability_diagram as reliability_diagram
    from srsflow.model.shift import shift_findings as shift_findings
    from srsflow.popgen.statistics.api import Genotypes as Genotypes
    from srsflow.popgen.statistics.api import selection_statistics as selection_statistics
    from srsflow.popgen.statistics.scale import Scale as Scale
    from srsflow.popgen.statistics.settings import Settings as Settings
    from srsflow.tables.read import read_table as read_table
    from srsflow.tables.training import read_dataset as read_dataset
    from srsflow.workflow.paths import SNAKEFILE as SNAKEFILE

# Imported on first access: scikit-learn and numba take seconds, and most entry points need neither.
_MODULE_BY_NAME = {
    "InputError": "srsflow.errors",
    "metric_table": "srsflow.evaluation.metrics",
    "hold_out": "srsflow.evaluation.splits",
    "SwifrClassifier": "srsflow.model.estimators.swifr",
    "explanation_table": "srsflow.model.explain",
    "reliability_diagram": "srsflow.model.probability",
    "ReliableClassifier": "srsflow.model.estimators.reliable",
    "shift_findings": "srsflow.model.shift",
    "Genotypes": "srsflow.popgen.statistics.api",
    "selection_statistics": "srsflow.popgen.statistics.api",
    "Scale": "srsflow.popgen.statistics.scale",
    "Settings": "srsflow.popgen.statistics.settings",
    "read_table": "srsflow.tables.read",
    "read_dataset": "srsflow.tables.training",
    "SNAKEFILE": "srsflow.workflow.paths",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'srsflow' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
