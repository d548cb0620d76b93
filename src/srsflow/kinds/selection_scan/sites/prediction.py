"""Predict the class of every site of the scanned VCFs, in bounded memory."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pyarrow.parquet import ParquetFile

from srsflow.errors import InputError
from srsflow.kinds.selection_scan.sites.counts import count_sites, merge_counts
from srsflow.model.fitted_model import FittedModel
from srsflow.popgen.names import NEUTRAL, SCANNED_SOURCE
from srsflow.popgen.statistics.scale import Scale
from srsflow.tables.write import open_table_writer
from srsflow.utils.files import StrPath

CHUNK_SITE_COUNT = 200_000
PLOTTED_SITE_COUNT = 100_000  # in addition to all sites that are predicted as selected


class SiteScanResult(NamedTuple):
    counts: pd.DataFrame  # from `count_sites`
    plot_data: pd.DataFrame  # for the genome plot


def compute_log_odds(sites: pd.DataFrame, class_name: str) -> np.ndarray:
    """Return log10(P(`class_name`) / P(neutral)) for `sites`, which also ranks those whose P rounds to 0 or 1."""
    return np.log10(np.maximum(sites[[f"P({class_name})", f"P({NEUTRAL})"]].to_numpy(), 1e-300)) @ [1, -1]


def add_prediction_flags(sites: pd.DataFrame) -> pd.DataFrame:
    """Add to `sites` the columns `called` (a selected class is predicted) and `reliable_call` (NA counts as false)."""
    return sites.assign(
        called=sites["predicted"].notna() & (sites["predicted"] != NEUTRAL),
        reliable_call=sites["reliable"].astype("boolean").fillna(False).astype(bool),
    )


def scan_sites(
    statistics_path: StrPath, model: FittedModel, scale: Scale, output_path: StrPath, threads: int
) -> SiteScanResult:
    """Standardise the Parquet file `statistics_path` with `scale`, and score it with `model` on `threads` threads.

    Writes every site to `output_path`, and returns the counts and the sites to plot.
    """
    file, names = ParquetFile(statistics_path), [name.removesuffix("_z") for name in model.attributes]
    if not file.metadata.num_rows:
        raise InputError("No site of the VCFs has a derived allele in the target. See tables/account.tsv.")
    stride, offset = -(-file.metadata.num_rows // PLOTTED_SITE_COUNT), 0
    counts: list[pd.DataFrame] = []
    plot_chunks = []
    with open_table_writer(output_path) as write_rows:
        for batch in file.iter_batches(CHUNK_SITE_COUNT, columns=["chrom", "pos", "daf", *names, "mode"]):
            sites = batch.to_pandas()
            sites = sites.assign(**scale.standardise(sites))
            sites = sites.join(model.score_table(sites, check_table=False, threads=threads))
            sites = add_prediction_flags(sites)
            write_rows(sites.drop(columns="called"))
            counts = [
                merge_counts(*counts, count_sites(sites, [f"{name}_z" for name in names], SCANNED_SOURCE))
            ]
            plot_chunks.append(
                _build_plot_rows(sites[sites["called"] | ((sites.index + offset) % stride == 0)], model)
            )
            offset += len(sites)
    return SiteScanResult(counts[0], pd.concat(plot_chunks, ignore_index=True))


def _build_plot_rows(sites: pd.DataFrame, model: FittedModel) -> pd.DataFrame:
    selected = [name for name in model.classes if name != NEUTRAL]
    return sites[["chrom", "pos", "predicted", "SRS", "called", "reliable_call"]].assign(
        P=sites[[f"P({name})" for name in selected]].max(axis=1),
        log_odds=np.max([compute_log_odds(sites, name) for name in selected], axis=0),
    )
