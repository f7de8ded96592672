import shutil

import pytest

import cocluster_spark as cocluster
from cocluster_spark.synthetic.planted import plant, write_relation


@pytest.fixture(scope="session")
def planted():
    return plant(2000, 120, 4, noise=0.2)


@pytest.fixture(scope="session")
def clicks(planted, tmp_path_factory):
    return {"session:page": write_relation(planted.hits, tmp_path_factory.mktemp("clicks"))}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return cocluster.generate(tmp_path_factory.mktemp("site"), sessions=2500, days=3, pages=150)


@pytest.fixture(scope="session")
def site_run(spark, site, tmp_path_factory):
    """The generated site, ingested and fitted once. Tests that write use `site_copy`."""
    return cocluster.run(spark, site.logs, tmp_path_factory.mktemp("site-tables"), k=6)


@pytest.fixture
def site_copy(site_run, tmp_path):
    return shutil.copytree(site_run.store.folder, tmp_path / "tables")
