"""Samples that the sample list leaves out are counted, and named where their population may be misspelt."""

import pytest

from srsflow.popgen.io.samples import select_samples


def select_target(tmp_path, labels):
    """Select the population of the first of `labels`, among samples s0, s1 and so on."""
    names = [f"s{index}" for index in range(len(labels))]
    (tmp_path / "list").write_text("".join(map("{}\t{}\n".format, names, labels, strict=True)))
    return select_samples(tmp_path / "list", labels[:1], "a.vcf", names)


@pytest.mark.parametrize(
    ("target", "label", "sample_count", "message"),
    [
        ("YRI", "YIR", 1, "'YIR' may be a misspelling of 'YRI'. Its samples are not used (1): 's8'."),
        ("EUR", "EU", 3, "(3): 's8', 's9', 's10'."),
        ("Yoruba", "Yorubba", 8, "'Yorubba' may be a misspelling of 'Yoruba'"),
        ("P1", "PI", 1, "(1): 's8 (PI)'"),
        ("A", "", 3, "(3): 's8 (no population)'"),
    ],
)
def test_probable_misspelling_is_warned_with_sample_names(
    tmp_path, caplog, target, label, sample_count, message
):
    caplog.set_level("WARNING")
    assert select_target(tmp_path, [target] * 8 + [label] * sample_count) == [list(range(8))]
    assert message in caplog.text


@pytest.mark.parametrize(("target", "label"), [("CHB", "CHS"), ("population1", "population2"), ("A", "B")])
def test_distinct_population_is_counted_without_warning(tmp_path, caplog, target, label):
    caplog.set_level("INFO")
    select_target(tmp_path, [target] * 8 + [label] * 7)
    assert f"not selected: 7 of '{label}' ('s8', 's9', 's10' and 4 more)" in caplog.text
    assert {record.levelname for record in caplog.records} == {"INFO"}


@pytest.mark.parametrize(("target", "label"), [("YRI", "yri "), ("YRI", "YRI."), ("1", "1.0")])
def test_equivalent_spelling_is_selected(tmp_path, target, label):
    assert select_target(tmp_path, [target, label, "other"]) == [[0, 1]]
