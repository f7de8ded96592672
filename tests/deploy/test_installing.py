"""Installs into clean environments outside the checkout."""

import pytest

from tests.deploy.processes import ROOT, as_a_user, run

pytestmark = pytest.mark.deploy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(source, install, wheel, tmp_path):
    url = wheel.as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    folder = install(f"cocluster-spark[spark] @ {url}")
    printed, _ = run([folder / "bin" / "cocluster", "demo"], cwd=tmp_path, env=as_a_user())
    report = tmp_path / "cocluster-demo" / "tables" / "report.html"
    assert str(report) in printed
    assert "<svg" in report.read_text()


def test_without_the_extra_there_is_no_spark(without_spark, site, tmp_path):
    installed, _ = run([without_spark / "bin" / "pip", "list", "--format=freeze"])
    assert [line for line in installed.splitlines() if "spark" in line and "cocluster" not in line] == []
    command = [without_spark / "bin" / "cocluster", "ingest", site.logs, "--out", tmp_path]
    _, message = run(command, expect=2, cwd=tmp_path, env=as_a_user())
    assert "spark extra" in message
