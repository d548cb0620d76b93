"""All figures of a biomarker study, from its tables."""

from collections.abc import Iterable
from pathlib import Path

from srsflow.figures.style import Plot, truncate_label
from srsflow.kinds.biomarkers import shap_figures, study_figures
from srsflow.kinds.biomarkers.settings import Settings
from srsflow.tables.dataset import Dataset
from srsflow.tables.results import read_result_table

STRING_COLUMNS = ["feature", "sample", "true", "predicted", "class", "highest_class"]


def build_study_plots(data: Dataset, files: Iterable[str], settings: Settings) -> dict[str, Plot]:
    """Return the plots of the study of `data` with `settings` by file stem, from its result table `files`."""
    tables = {Path(path).stem: read_result_table(path, STRING_COLUMNS) for path in files}
    classes = [
        truncate_label(f"{data.label} {name}" if name.isdigit() else name, 20) for name in data.classes
    ]
    # With `public_data` the report embeds these figures, so sample names are replaced by numbers.
    anonymous_names = tables["sample_key"].set_index("sample")["number"].map("sample {}".format)
    samples, shap = (
        tables[stem].assign(sample=tables[stem]["sample"].map(anonymous_names))
        for stem in ("samples", "shap")
    )
    importance, (model, unit) = tables["importance"], samples.loc[0, ["model", "unit"]]
    plot_data = shap_figures.ShapPlotData(
        samples, shap, list(importance["feature"]), classes, settings.alpha, data.classes
    )
    return {
        "volcano": study_figures.plot_volcano(
            tables["selection"], classes, settings.selection, settings.method
        ),
        "performance": study_figures.plot_performance(
            tables["performance"], tables["repeats"], tables["curves"]
        ),
        "importance": study_figures.plot_importance(importance, tables["correlations"], model, unit),
        "stability": study_figures.plot_stability(tables["stability"], tables["ranks"]),
        "shap_summary": shap_figures.plot_shap_summary(plot_data),
        "dependence": shap_figures.plot_dependence(plot_data, settings.dependence),
        "clustering": shap_figures.plot_clustering(plot_data),
        "one_sample": shap_figures.plot_sample_explanation(plot_data),
        "errors": shap_figures.plot_errors(plot_data, tables["confusion"]),
    }
