from srsflow.kinds.common.inference import build_output_stems


def test_build_output_stems_returns_unique_safe_stems():
    paths = ["a/new.csv", "b/New.tsv.gz", "new_2.xlsx", "../$(x) y.csv", "c/.csv"]
    assert build_output_stems(paths) == ["new", "New_2", "new_2_2", "x_y", "csv"]
