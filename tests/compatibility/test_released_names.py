"""The Python names in the docs of 28ea925 stay at their module paths, even if the docs change."""

from pkgutil import resolve_name

import pytest

RELEASED_NAMES = [
    "srsflow.ReliableClassifier",
    "srsflow.SwifrClassifier",
    "srsflow.errors.InputError",
    "srsflow.evaluation.metrics.metric_table",
    "srsflow.evaluation.splits.hold_out",
    "srsflow.model.explain.explanation_table",
    "srsflow.model.probability.reliability_diagram",
    "srsflow.model.shift.shift_findings",
    "srsflow.popgen.statistics.api.Genotypes",
    "srsflow.popgen.statistics.api.selection_statistics",
    "srsflow.popgen.statistics.scale.Scale.of",
    "srsflow.popgen.statistics.scale.Scale.standardise",
    "srsflow.popgen.statistics.settings.Settings",
    "srsflow.tables.read.read_table",
    "srsflow.tables.training.read_dataset",
    "srsflow.workflow.paths.SNAKEFILE",
]


@pytest.mark.parametrize("name", RELEASED_NAMES)
def test_released_name_resolves(name):
    assert resolve_name(name) is not None
