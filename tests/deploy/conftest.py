import sys
from functools import cache

import pytest

import cocluster_spark as cocluster
from tests.deploy.clusters import K
from tests.deploy.processes import KEY, ROOT, run


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """From Monday 3 March 2025 to the Wednesday."""
    return cocluster.generate(tmp_path_factory.mktemp("site"), sessions=1500, days=3, pages=100)


@pytest.fixture(scope="session")
def classic(spark, site, tmp_path_factory):
    """`classic(method)` is a folder in which a classic local session has fitted the site."""
    dest = tmp_path_factory.mktemp("classic")
    cocluster.ingest(spark, site.logs, dest, key=KEY)

    @cache
    def fitted(method="cocs"):
        cocluster.fit(spark, dest, method=method, k=K, diagnostics=False)
        return dest

    return fitted


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """`install(requirement)` is a new virtual environment that holds it."""

    def into_new_environment(requirement):
        folder = tmp_path_factory.mktemp("environment")
        run([sys.executable, "-m", "venv", folder])
        run([folder / "bin" / "pip", "install", "--no-compile", requirement], cwd=folder)
        return folder

    return into_new_environment


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT])
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def without_spark(install, wheel):
    """What a cluster gets: the wheel without the spark extra."""
    return install(wheel)


@pytest.fixture(scope="session")
def unchecked(tmp_path_factory):
    """Settings for a fit in several partitions, without the refits that measure stability."""
    path = tmp_path_factory.mktemp("settings") / "cocluster.toml"
    path.write_text(f"[fit]\nk = {K}\npartitions = 2\ndiagnostics = false\n")
    return path
