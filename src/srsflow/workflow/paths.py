"""The path of the Snakefile, for workflows that use this one as a module."""

from srsflow.utils.resources import WORKFLOW_ROOT

SNAKEFILE = WORKFLOW_ROOT / "Snakefile"
