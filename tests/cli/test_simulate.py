import pytest
import tskit
from click.testing import CliRunner

from srsflow.cli import main


def run_simulate_command(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)


def test_simulate_command_is_independent_of_thread_count_and_resumes(tmp_path):
    common_arguments = ["--scenario", "balancing", "--length", 5000, "--replicates", 3]
    directory_a, directory_b = tmp_path / "one", tmp_path / "two"
    assert (
        run_simulate_command(*common_arguments, "--seed", 1, "--threads", 1, "-o", directory_a).exit_code == 0
    )
    run_simulate_command(*common_arguments, "--seed", 2, "--threads", 2, "-o", directory_b)
    first, second, third = sorted(path.name for path in directory_a.iterdir())

    def is_identical(name):
        return tskit.load(directory_a / name).equals(tskit.load(directory_b / name), ignore_timestamps=True)

    assert not is_identical(first)
    run_simulate_command(*common_arguments, "--seed", 1, "--threads", 2, "-o", directory_b)
    assert all(map(is_identical, (first, second, third)))
    (directory_a / second).write_bytes(b"")
    modification_time = (directory_a / first).stat().st_mtime_ns
    run_simulate_command(*common_arguments, "--seed", 1, "-o", directory_a)
    assert is_identical(second)
    assert (directory_a / first).stat().st_mtime_ns == modification_time
    assert (
        run_simulate_command(*common_arguments, "--seed", 1, "--replicates", 1, "-o", directory_a).exit_code
        == 0
    )
    mixed_result = run_simulate_command(*common_arguments, "--seed", 2, "--replicates", 1, "-o", directory_a)
    assert mixed_result.exit_code
    assert f"{second} is from a run with another seed" in mixed_result.output
    assert is_identical(first)


DEME_TEMPLATE = "{name: AFR, epochs: [{start_size: 1000%s}]}"


@pytest.mark.parametrize(
    ("settings", "model", "message"),
    [
        ("lenght: 100", None, "Did you mean 'length'"),
        ("[1", None, "line 1: this is not YAML"),
        ("populations: [AFRICA]", None, "Did you mean 'AFR'"),
        ("individuals: {AFR: 20000}", None, "cannot sample 20,000"),
        ("individuals: {YRI: 20}", None, "not among `populations`"),
        ("selection: {mine: {s: 0.1}}", None, "give `age`, `s` and `h`"),
        ("selection: {balancing: {s: {uniform: [2, 1]}}}", None, "lower bound first"),
        ("selection: {balancing: {s: -0.9, h: 2}}", None, "a fitness of 0 or less"),
        ("selection: {balancing: {age: 0}}", None, "from 1 to"),
        ("selection: {balancing: {frequency: [0.6, 0.5]}}", None, "No frequency"),
        ("stdpopsim: HomSap/OutOfAfrica3G09", None, "Did you mean 'HomSap/OutOfAfrica_3G09'"),
        ("{stdpopsim: HomSap/AncientEurasia_9K19, populations: [UstIshim]}", None, "1,800 generations ago"),
        ("{stdpopsim: PanTro/BonoboGhost_4K19, populations: [ghost]}", None, "is a ghost"),
        ("populations: [AFR]", DEME_TEMPLATE % ", selfing_rate: 0.5", "mating must be random"),
        ("populations: [AFR]", DEME_TEMPLATE % ", end_time: 10", "no present-day population"),
        (
            "populations: [AFR]",
            DEME_TEMPLATE % "" + ", {name: B, epochs: [{start_size: 9}]}",
            "never coalesce",
        ),
        ("populations: [AFR]", "{name: AFR}", "is not a demes model"),
    ],
)
def test_simulate_command_rejects_invalid_settings_without_output(tmp_path, settings, model, message):
    if model:
        (tmp_path / "model.yaml").write_text(f"time_units: generations\ndemes: [{model}]")
        settings += f"\ndemography: {tmp_path / 'model.yaml'}"
    (tmp_path / "settings.yaml").write_text(settings)
    result = run_simulate_command(
        "--scenario", "balancing", "--settings", tmp_path / "settings.yaml", "-o", tmp_path / "out"
    )
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "out").exists()


def test_missing_slim_error_gives_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_simulate_command("--scenario", "sweep", "--engine", "slim", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "conda-forge" in result.output
