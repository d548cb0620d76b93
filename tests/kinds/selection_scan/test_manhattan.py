from itertools import pairwise

import numpy as np
import pandas as pd

from srsflow.kinds.selection_scan.regions.figures import plot_manhattan
from srsflow.kinds.selection_scan.summary import ScanSummary


def test_every_contig_has_a_separate_label_and_gaps_are_blank():
    counts = {f"scaffold_{index}": 2000 if index < 3 else 20 for index in range(130)}
    windows = pd.concat(
        [pd.DataFrame({"chrom": name, "pos": np.arange(count) * 1000}) for name, count in counts.items()],
        ignore_index=True,
    ).assign(accessible_bp=1000, sweeps=1.0, balance=0.0)
    windows.loc[100:599, "accessible_bp"] = 0
    regions = pd.DataFrame(
        [
            {
                "chrom": "scaffold_99",
                "peak": 5000,
                "class": "hard_sweep",
                "score": 5,
                "q_value": 0.01,
                "reliable": True,
            }
        ]
    )
    summary = ScanSummary(long_enough_to_fit="True", fdr="0.1", score_needed="3", window_bp="1000")
    figure = plot_manhattan(windows, regions, summary).figure
    figure.draw_without_rendering()
    assert [label.get_text() for axes in figure.axes for label in axes.get_xticklabels()] == list(counts)
    for axes in figure.axes:
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
        assert not any(left.overlaps(right) for left, right in pairwise(boxes))
    assert sum(len(axes.collections[0].get_offsets()) for axes in figure.axes) == len(windows) - 500
