"""Settings that select the rows and columns of a labelled table."""

from srsflow.settings.base import REQUIRED, BaseSettings, InputFile, declare_setting

INCLUDE_REMEDY = "list it under `include` or `--include`"


class ColumnSettings(BaseSettings):
    """Keys that choose the rows and columns of a labelled table."""

    label: str = declare_setting(REQUIRED, "The column that holds each row's class.")
    attributes: list[str] | None = declare_setting(
        None,
        "The columns to train on. If left out, all but `ignore`, identifiers and bookkeeping.",
        min_length=1,
    )
    ignore: list[str] = declare_setting([], "Columns not to train on, such as identifiers.")
    include: list[str] = declare_setting(
        [],
        "Columns to train on although a guard would leave them out, such as a site. The other guards stay.",
    )
    categorical: list[str] = declare_setting(
        [], "Columns of numbers that stand for categories, such as 1, 2 and 3."
    )
    classes: list[str] | None = declare_setting(None, "The classes to keep. If left out, all.", min_length=2)
    group: str | None = declare_setting(
        None,
        "A column, such as family, whose rows stay together in every split. Else subjects are looked for.",
    )
    sheet: str | None = declare_setting(None, "The sheet of a workbook.")
    missing: list[str] = declare_setting(
        [], "Cells that are missing, besides empty ones, `NA`, `-998` and the like. `not -998` keeps a code."
    )


class TableSettings(ColumnSettings):
    """Keys of the kinds that read a labelled table."""

    table: InputFile = declare_setting(
        REQUIRED, "CSV, TSV, whitespace-separated, any of them gzipped, Parquet or xlsx."
    )
