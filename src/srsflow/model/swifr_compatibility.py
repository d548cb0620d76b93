"""The directory layout and output columns of the authors' swifr_train and swifr_test."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from srsflow.errors import InputError, suggest_name
from srsflow.model.fitted_model import FittedModel
from srsflow.model.interface import compute_posterior
from srsflow.model.serialization import load_model
from srsflow.numerics.log_sum_exp import LOG_ZERO
from srsflow.tables.dataset import Dataset
from srsflow.tables.read import read_table
from srsflow.tables.write import write_table

MODEL_PATH = Path("AODE_params", "model.json")
MARGINAL_COUNTS_PATH = Path("AODE_params", "marginal_component_nums")
JOINT_COUNTS_PATH = Path("AODE_params", "joint_component_nums")
MISSING_TERM_CODE = -998


def read_training_directory(directory: Path) -> Dataset:
    """Read classes.txt, component_stats.txt and the files simulations/<class>/* under `directory`."""
    classes, attributes = (
        _read_names(directory / "classes.txt"),
        _read_names(directory / "component_stats.txt"),
    )
    values, labels = [], []
    for name in classes:
        class_directory = directory / "simulations" / name
        files = sorted(
            path for path in class_directory.glob("*") if path.is_file() and not path.name.startswith(".")
        )
        if not files:
            raise InputError(f"{class_directory} has no training files for class '{name}' of classes.txt.")
        for path in files:
            values.append(read_table(path, columns=attributes).numbers(attributes))
            labels += [name] * len(values[-1])
    label = "class of " + " ".join(attributes)  # differs from every attribute name
    frame = pd.DataFrame(np.concatenate(values), columns=attributes).assign(**{label: labels})
    return Dataset(frame, attributes, label, classes, source=str(directory / "simulations"))


def _read_names(path: Path) -> list[str]:
    names = [line.strip() for line in _read_lines(path) if line.strip()]
    if not names or len(set(names)) < len(names):
        raise InputError(f"{path} must list one name a line, and none twice.")
    return names


def write_component_counts(model: FittedModel, directory: Path) -> None:
    """Write the component counts of `model` under `directory`. Users may edit them before --retrain."""
    marginals, pairs = [], []
    for c, i, j in sorted(model.aode.mixtures):
        if c == 0:
            counts = [len(model.aode.mixtures[k, i, j]) for k in range(len(model.classes))]
            if i == j:
                marginals.append([model.attributes[i], *counts])
            else:
                pairs.append([model.attributes[i], model.attributes[j], *counts])
    write_table(
        pd.DataFrame(marginals, columns=["statistic", *model.classes]), directory / MARGINAL_COUNTS_PATH
    )
    write_table(
        pd.DataFrame(pairs, columns=["stat1", "stat2", *model.classes]), directory / JOINT_COUNTS_PATH
    )


def read_component_counts(directory: Path, data: Dataset) -> dict[tuple[str, str, str], int]:
    """Return the component counts under `directory`, keyed by a class and two attributes of `data`."""
    counts: dict[tuple[str, str, str], int] = {}
    for path, name_count in ((directory / MARGINAL_COUNTS_PATH, 1), (directory / JOINT_COUNTS_PATH, 2)):
        # Not through the table reader: the authors' header has the same name twice.
        lines = [line.split("\t") if "\t" in line else line.split() for line in _read_lines(path)]
        for line_number, cells in enumerate(lines[1:], start=2):
            if not (cells := [cell.strip() for cell in cells if cell.strip()]):
                continue
            names, numbers = cells[:name_count], cells[name_count:]
            _validate_attribute_names(names, data.attributes, f"{path}, line {line_number}:")
            if len(numbers) != len(data.classes) or not all(
                count.isdecimal() and 0 < int(count) <= 100 for count in numbers
            ):
                raise InputError(f"{path}, line {line_number}: give an integer from 1 to 100 for each class.")
            header_classes = [name.strip() for name in lines[0][name_count:]]
            if set(header_classes) != set(data.classes):
                raise InputError(
                    f"{path}, line 1: the classes are not those of classes.txt. Train without --retrain."
                )
            counts |= {
                (c, names[0], names[-1]): int(count) for c, count in zip(header_classes, numbers, strict=True)
            }
    return counts


def _validate_attribute_names(names: Iterable[str], attributes: list[str], message_prefix: str) -> None:
    for name in names:
        if name not in attributes:
            raise InputError(f"{message_prefix} no attribute '{name}'. {suggest_name(name, attributes)}")


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()


def load_directory_model(directory: Path, attributes: Iterable[str] | None) -> FittedModel:
    """Load the model under `directory`, restricted to `attributes` if any are given."""
    if not (directory / MODEL_PATH).exists():
        raise InputError(
            f"{directory / MODEL_PATH} does not exist. Run srsflow's swifr_train on the directory first; "
            "with --retrain it keeps the numbers of components that the authors' program chose."
        )
    model = load_model(directory / MODEL_PATH)
    if not attributes:
        return model
    _validate_attribute_names(attributes, model.attributes, "The model has")
    selected_indices = [index for index, name in enumerate(model.attributes) if name in attributes]
    names = [model.attributes[index] for index in selected_indices]
    return FittedModel(
        model.classes,
        names,
        model.aode.select_attributes(selected_indices),
        options=model.options,
        levels={name: model.levels[name] for name in names if name in model.levels},
    )


def build_swifr_test_table(
    model: FittedModel, rows: pd.DataFrame | np.ndarray, include_naive_bayes: bool, include_ode_terms: bool
) -> pd.DataFrame:
    """Return the columns that swifr_test appends to `rows`, as scored by `model`.

    `include_naive_bayes` adds naive Bayes posteriors, and `include_ode_terms` each one-dependence estimator's term.
    """
    values = model.encode_matrix(rows)
    priors, scores = model.get_prior_vector(), model.compute_scores(values)

    def build_class_columns(name_template: str, class_values: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name_template.format(name): row for name, row in zip(model.classes, class_values, strict=True)
        }

    columns = (
        build_class_columns("pi_{}", priors)
        | build_class_columns("P({})", model.compute_probabilities(scores))
        | {"SRS": scores.srs}
    )
    for c, name in enumerate(model.classes if include_ode_terms else ()):
        terms = model.aode.compute_log_factors(values, c, model.options.formula, summed=True)
        columns[f"RawAODE_P({name})"] = np.exp(scores.log_likelihood[c])
        for attribute, term in zip(model.attributes, terms, strict=True):
            columns[f"{attribute}_ODE({name})"] = np.where(
                term > LOG_ZERO / 2, priors[c] * np.exp(term), MISSING_TERM_CODE
            )
    if include_naive_bayes:
        naive_log_likelihood = sum(
            model.aode.select_attributes([j]).compute_scores(values[:, [j]]).log_likelihood
            * ~np.isnan(values[:, j])
            for j in range(values.shape[1])
        )
        columns |= build_class_columns(
            "NB_P({})", compute_posterior(np.asarray(naive_log_likelihood), priors)
        )
    return pd.DataFrame(columns)
