"""Resolution of a study's classes and their order."""

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.kinds.biomarkers.study.settings import StudySettings
from srsflow.kinds.common.positive_class import infer_positive_class
from srsflow.tables.column_roles.labels import read_labels
from srsflow.tables.injections import QC_OR_BLANK_PATTERN
from srsflow.tables.parsing.names import find_matching_class, normalise_label, normalise_name
from srsflow.tables.table import Table

MAX_CLASS_COUNT = 20


def resolve_classes(
    table: Table, label: str, settings: StudySettings, is_workbook: bool
) -> tuple[list[str], list[str]]:
    """Return the classes of the column `label` of `table` under `settings`, and a note if their order is inferred.

    Two classes are `[negative, positive]`. Of more, the controls come first.
    `is_workbook` marks a Data/Peak workbook, in which the classes "0" and "1" are the default.
    """
    location, positive = f"{table.path}, column '{label}'", settings.positive
    classes = settings.classes or sorted(set(read_labels(table, label, settings.missing)[0]) - {""})
    if not classes:
        raise InputError(f"{location} has no values.")
    all_classes, class_by_key = classes, {normalise_label(name): name for name in classes}
    if positive is not None:
        if (matching_class := find_matching_class(positive, classes)) is None:
            raise InputError(
                f"{location}: `positive` is '{positive}', not a class. {suggest_name(positive, classes)}"
            )
        positive = matching_class
    if not settings.classes:
        classes = [
            name
            for name in all_classes
            if name == positive or not QC_OR_BLANK_PATTERN.fullmatch(normalise_name(name))
        ]
        if (
            is_workbook
            and {"0", "1"} <= class_by_key.keys()
            and positive in (None, class_by_key["0"], class_by_key["1"])
        ):
            classes = [class_by_key["0"], class_by_key["1"]]  # the convention of Data/Peak workbooks
    if (
        len(classes) < 2
        or (len(classes) > 2 and settings.method == "paper")
        or len(classes) > MAX_CLASS_COUNT
    ):
        allowed = (
            "two classes with `method: paper`"
            if settings.method == "paper"
            else f"2 to {MAX_CLASS_COUNT} classes"
        )
        raise InputError(
            f"{location} has {quote_names(all_classes)}, and a biomarker study compares {allowed}. "
            "List them under `classes`."
        )
    if len(classes) > 2:
        # Beside a class of controls, a neutral name is the positive class.
        return sorted(classes, key=lambda name: infer_positive_class(name, "sample") != "sample"), []
    notes = []
    if positive is None:
        if (positive := infer_positive_class(*classes)) is None:
            raise InputError(
                f"{location}: cannot infer from the names {quote_names(classes)} which class is positive, which "
                "determines the sign of every result. Set `positive` to one of them."
            )
        notes.append(f"Took '{positive}' as the positive class. Set `positive` to choose.")
    return sorted(classes, key=lambda name: name == positive), notes
