import ast
import subprocess
import sys

import matplotlib as mpl
import pandas as pd
import pytest

from srsflow.figures.style import BLUE, apply_style
from srsflow.kinds.missingness.figures import plot_costs

GLOBAL_SETTINGS_CHECK = """
import logging
import matplotlib
import pandas as pd
from fontTools import subset

def get_settings():
    font_log_level = logging.getLogger("matplotlib.font_manager").level
    return dict(matplotlib.rcParams.copy().items()), subset.Options().drop_tables, font_log_level

matplotlib.use("agg")
expected = get_settings()
from srsflow.figures.style import save_plot
from srsflow.kinds.missingness.figures import plot_costs
assert get_settings() == expected, "changed by the import"
costs = pd.DataFrame({"lost": ["a"], "loss": 0.2, "low": 0.1, "high": 0.3})
save_plot(plot_costs(costs), "costs.png", "Data: test")
assert get_settings() == expected, "changed by drawing or saving"
"""


def test_import_and_save_leave_global_settings_unchanged(tmp_path):
    subprocess.run([sys.executable, "-c", GLOBAL_SETTINGS_CHECK], cwd=tmp_path, check=True)
    assert (tmp_path / "costs.pdf").exists()


def test_plot_function_applies_style():
    costs = pd.DataFrame({"lost": ["$a$"], "loss": 0.2, "low": 0.1, "high": 0.3})
    (axes,) = plot_costs(costs).figure.axes
    assert not axes.spines["top"].get_visible()
    assert not axes.get_yticklabels()[0].get_parse_math()


def test_apply_style_restores_rc_params_after_exception():
    expected = mpl.rcParams["axes.prop_cycle"]
    with pytest.raises(RuntimeError, match=BLUE), apply_style():
        raise RuntimeError(mpl.rcParams["axes.prop_cycle"].by_key()["color"][0])
    assert mpl.rcParams["axes.prop_cycle"] == expected


def test_every_function_that_returns_a_plot_applies_style(root):
    decorators = {
        f"{path.relative_to(root)}:{node.name}": list(map(ast.unparse, node.decorator_list))
        for path in (root / "src" / "srsflow").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef) and node.returns and ast.unparse(node.returns) == "Plot"
    }
    assert decorators
    assert [name for name, applied in decorators.items() if "apply_style()" not in applied] == []
