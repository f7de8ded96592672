import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cocluster_spark.cli import main
from cocluster_spark.cli.shared import are_small
from cocluster_spark.config import Settings, load_settings
from cocluster_spark.errors import InputError


def test_flags_override_the_file(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_bytes(
        b"\xef\xbb\xbf[fit]\r\nk = 7\r\nMin-Sessions = 2\r\nsince = 2025-03-01\r\n[fit.cocs]\r\ntempering = 0.5"
    )
    fit = load_settings(file).fit.updated(k="9", seed=None, cocs={"variant": "plsa"})
    assert (fit.k, fit.min_sessions, fit.since) == (9, 2, datetime(2025, 3, 1, tzinfo=UTC))
    assert (fit.cocs.tempering, fit.cocs.variant) == (0.5, "plsa")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"fit": {"metod": "cocs"}}, "Did you mean 'method'"),
        ({"k": 3}, r"belongs under \[fit\]"),
        ({"fit": {"k": 0}}, "whole number from 1"),
        ({"fit": {"method": "lda"}}, "'cocs', 'recom' or 'spectral'"),
        ({"fit": {"since": "03/04/2025"}}, "2025-03-31"),
        ({"fit": {"since": "2025"}}, "2025-03-31"),
        ({"fit": {"since": "2025-02-01", "until": "2025-01-01"}}, "before `until`"),
        ({"fit": {"engine": "spark", "cocs": {"variant": "paper"}}}, "in process only"),
    ],
)
def test_bad_settings_are_explained(values, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(values)


def test_a_compact_date_is_a_date():
    assert Settings.parse({"fit": {"since": "20250301"}}).fit.since == datetime(2025, 3, 1, tzinfo=UTC)


def test_the_example_file_holds_the_defaults():
    assert (
        load_settings(Path(__file__).parents[1] / "conf/cocluster.toml").model_dump()
        == Settings().model_dump()
    )


@pytest.mark.parametrize(
    "arguments", [["--relation", "clicks.csv"], ["--config", "absent.toml"], ["-k", "many"]]
)
def test_a_bad_flag_exits_with_2(arguments, capsys):
    with pytest.raises(SystemExit) as leaving:
        main(["fit", "--out", "unused", *arguments])
    assert leaving.value.code == 2
    assert arguments[1] in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["--help"], ["run", "x", "--out", "unused", "-k", "0"]])
def test_help_and_settings_errors_load_neither_spark_nor_numba(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "cocluster_spark", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "typer" in imported
    assert "pyspark" not in imported
    assert "numba" not in imported


def test_missing_java_gets_a_remedy(tmp_path):
    command = [sys.executable, "-m", "cocluster_spark", "runs", "--out", str(tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "install Java 17" in result.stderr


def test_only_local_inputs_of_few_bytes_count_as_small(tmp_path):
    (tmp_path / "access.log").write_text("a line\n")
    assert are_small([str(tmp_path), str(tmp_path / "tables")])
    assert not any(are_small([name]) for name in ("s3a://site/logs", "main.web", str(tmp_path / "access*")))
    os.truncate(tmp_path / "access.log", 1 << 30)
    assert not are_small([str(tmp_path)])
