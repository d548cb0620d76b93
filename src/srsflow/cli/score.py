"""srsflow score"""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import click

from srsflow.cli import options
from srsflow.cli.common import SrsflowCommand, threads_option

log = logging.getLogger(__name__)

MAX_LISTED_REASONS, MAX_LISTED_CLASSES = 4, 20


@click.command(cls=SrsflowCommand)
@options.add_scoring_parameters
@click.option(
    "--calibrate", is_flag=True, help="Add probabilities calibrated for classes as common as the priors."
)
@options.min_sensitivity
@options.sheet
@options.missing
@threads_option
@options.output
def score(
    model_path: Path,
    table: Path,
    calibrate: bool,
    min_sensitivity: dict[str, float] | None,
    sheet: str | None,
    missing: list[str],
    threads: int | None,
    output: Path,
    **scoring_options: Any,
) -> None:
    """Classify each row, and say whether to trust the call.

    Keeps the columns and row order of TABLE, which may be of any length, and adds:

    \b
      predicted            the most probable class
      P(<class>)           each class's probability
      trusted              reliable, with no other class possible, and so confident
                           that at most --max-error of the trusted calls of its
                           class are wrong
      reason               why a call is not trusted
      possible             the classes that cannot be ruled out at --alpha
      SRS                  log10 of the best class's likelihood under SWIF(r)
      reliability          a p-value: small if the row is unlike the predicted class
      reliable             False at or below --alpha
      reliability(<class>) each class's own p-value
      unseen_level         with categories: levels that training never saw
      n_missing            how many of the model's attributes the row lacks

    \b
    Example:
      srsflow score model.json new.csv -o scores.tsv
    """
    import pandas as pd

    from srsflow.model.file_scoring import write_scored_table
    from srsflow.model.screening import ScreeningRule, add_screening_column

    model = options.load_model_with_options(model_path, **scoring_options)
    if screening_rule := ScreeningRule.fit(model, min_sensitivity):
        log.info("%s", screening_rule.description)
    calibrator = None
    if calibrate:
        from srsflow.model.probability import ProbabilityCalibrator

        calibrator = ProbabilityCalibrator.fit_to_model(model)
    status_counts, reason_counts = Counter[str](), Counter[str]()
    call_counts, trusted_counts = Counter[str](), Counter[str]()

    def score_chunk(values: pd.DataFrame) -> pd.DataFrame:
        scores = model.score_table(values, calibrator=calibrator, check_table=False, threads=threads)
        return add_screening_column(scores, screening_rule)

    def count_results(values: pd.DataFrame, scores: pd.DataFrame) -> None:
        status_counts.update(
            flagged=int((~scores["reliable"]).sum()), unknown=int(scores["reliable"].isna().sum())
        )
        reason_counts.update(scores["reason"][~scores["trusted"]].value_counts().to_dict())
        call_counts.update(scores["predicted"].value_counts().to_dict())
        trusted_counts.update(scores["predicted"][scores["trusted"]].value_counts().to_dict())

    row_count = write_scored_table(
        table, output, model, score_chunk, sheet=sheet, missing=missing, on_results=count_results
    )
    unknown_note = f", {status_counts['unknown']:,} without a verdict" if status_counts["unknown"] else ""
    log.info(
        f"Wrote {output}: {row_count:,} rows, {status_counts['flagged']:,} flagged as unreliable{unknown_note}."
    )
    log.info(f"Trusted: {trusted_counts.total():,} ({trusted_counts.total() / row_count:.0%}).")
    for name, count in call_counts.most_common(MAX_LISTED_CLASSES):
        log.info(f"  {trusted_counts[name]:,} of {count:,} calls of '{name}'")
    if reason_counts:
        log.info("The commonest reasons not to trust a call:")
    for reason, count in reason_counts.most_common(MAX_LISTED_REASONS):
        log.info(f"  {count:,}: {reason}")
