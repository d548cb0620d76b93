"""The selection_scan kind: a scan for regions, and SWIF(r) on single sites (Fig 4A of Ahlquist et al. 2023)."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.kinds.selection_scan.settings import Settings
from srsflow.kinds.selection_scan.summary import (
    SOURCE_LABEL_TEMPLATES,
    TABLE_CAPTIONS,
    build_summary,
    describe_methods,
)
from srsflow.popgen.names import (
    NEUTRAL,
)
from srsflow.popgen.simulation.settings import DEFAULT_DEMOGRAPHY_PATH, DEFAULT_POPULATIONS
from srsflow.popgen.statistics.scale import Scale
from srsflow.tables.dataset import Dataset

FIT_NAME = "simulations"
DEFAULT_SELECTED_PRIOR = 0.001


def get_default_priors(classes: Sequence[str]) -> dict[str, float]:
    """Return DEFAULT_SELECTED_PRIOR for each selected class of `classes`, and the remainder for the neutral class."""
    return dict.fromkeys(classes, DEFAULT_SELECTED_PRIOR) | {
        NEUTRAL: 1 - DEFAULT_SELECTED_PRIOR * (len(classes) - 1)
    }


def build_site_dataset(
    sites: pd.DataFrame, training_scale: Scale, vcf_size_scale: Scale, settings: Settings
) -> Dataset:
    """Build the dataset of the simulated `sites`, with the attributes that `settings` selects.

    Rows of the set `vcf_size` are standardised with `vcf_size_scale`, and all others with `training_scale`, so that
    each site is compared with neutral sites of the same sample sizes.
    """
    classes, notes = [NEUTRAL, *settings.selection], []
    vcf_size_mask = (sites["set"] == "vcf_size").to_numpy()
    standardised = pd.DataFrame(training_scale.standardise(sites))
    if vcf_size_mask.any():
        standardised[vcf_size_mask] = pd.DataFrame(vcf_size_scale.standardise(sites))[vcf_size_mask]
        notes.append(
            "The simulated samples differ in size from the VCF's. Its statistics are standardised against "
            f"{settings.test_replicates:,} further neutral replicates with its own sample sizes."
        )
    names = settings.resolve_attributes(
        "Beta_folded" not in sites, len(settings.populations or DEFAULT_POPULATIONS)
    )
    attributes = [f"{name}_z" for name in names]
    frame = sites.filter(["class", "set", "replicate", "pos", "daf", "mode"]).join(standardised[attributes])
    for name in classes:
        for partition, expected_count in {
            "train": settings.training_replicates,
            "test": settings.test_replicates,
        }.items():
            actual_count = frame["replicate"][
                (frame["class"] == name) & (frame["set"] == partition)
            ].nunique()
            description = (
                f"{expected_count - actual_count:,} of {expected_count:,} {partition} replicates of '{name}'"
            )
            if actual_count < 2:
                raise InputError(
                    f"{description} have no polymorphic site, and at least 2 must. "
                    "Lower `frequency`, or raise `length`."
                )
            if actual_count < expected_count:
                notes.append(
                    f"{description} were left out: no site to learn from varies among their samples."
                )
    return Dataset(
        frame,
        attributes,
        "class",
        classes,
        "replicate",
        source=_describe_data_source(settings),
        is_substitute=settings.stand_in,
        simulated=True,
        notes=notes,
    )


def _describe_data_source(settings: Settings) -> str:
    simulated = (
        f"simulations of {settings.stdpopsim or Path(settings.demography or DEFAULT_DEMOGRAPHY_PATH).stem}"
    )
    scanned = _describe_vcf_source(settings)
    return f"{simulated}; {scanned}" if scanned else simulated


def format_vcf_credit(settings: Settings) -> str:
    """Return the data credit for a figure that shows only the VCFs of `settings`."""
    return f"{'Stand-in data' if settings.stand_in else 'Data'}: {_describe_vcf_source(settings)}"


def _describe_vcf_source(settings: Settings) -> str:
    return settings.source or quote_names((Path(vcf).name for vcf in settings.vcfs), 3)


def build_region_dataset(held_out: pd.DataFrame, settings: Settings) -> Dataset:
    """Build a dataset of the `held_out` replicates, with descriptors as attributes and the source in `settings`."""
    attributes = list(held_out.columns[held_out.columns.get_loc("covered") + 1 :])
    note = "The rows are the held-out simulations that give the power and judge each region's reliability."
    data = Dataset(
        held_out, attributes, "class", list(held_out["class"].unique()), simulated=True, notes=[note]
    )
    return data.add_attribution(_describe_vcf_source(settings), settings.stand_in)


def build_training_site_table(data: Dataset) -> pd.DataFrame:
    """Return the training rows of `data`, with the suffix `_z` removed from the standardised attributes' names."""
    rows = data.frame[data.frame["set"] == "train"][["class", "replicate", *data.attributes]]
    return rows.rename(columns={name: name.removesuffix("_z") for name in data.attributes})


def split_dataset(data: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Return the split table of `data`. The simulation assigned its sets, so `settings` and `seed` are unused."""
    return pd.DataFrame({"fit": FIT_NAME, "set": data.frame["set"], "row": data.frame.index})


def join_site_scores(data: Dataset, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the non-training rows of `data`, joined with their `scores` and labelled in the column `source`."""
    sites = data.frame.join(scores.set_index("row").drop(columns=["fit", "set"]), how="inner")
    sources = [
        SOURCE_LABEL_TEMPLATES[partition].format(name)
        for partition, name in zip(sites["set"], sites["class"], strict=True)
    ]
    return sites.assign(source=sources)


KIND = AnalysisKind(
    split_dataset,
    TABLE_CAPTIONS,
    build_summary,
    get_default_priors=get_default_priors,
    describe_methods=describe_methods,
)
