import pytest

from srsflow.settings.names import find_name


@pytest.mark.parametrize(
    ("name", "expected"), [("CO", "CO"), ("Co", "Co"), (" IHS ", "iHS"), ("STRASSE", "Straße"), ("iH", None)]
)
def test_find_name_prefers_exact_match_and_otherwise_ignores_case(name, expected):
    assert find_name(name, ["CO", "Co", "iHS", "Straße"]) == expected
