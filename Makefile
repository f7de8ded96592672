PYTHON ?= python3
BIN := .venv/bin
# uv installs the extra environments in seconds, and can choose the oldest version of each library.
UV := $(BIN)/uv --quiet --system-certs

.PHONY: demo test test-deploy test-oldest bench lint java

demo: java .venv/ready-spark
	$(BIN)/cocluster demo

test: java lint .venv-airflow/ready
	$(BIN)/pytest

test-deploy: java .venv/ready-deploy .venv-airflow/ready
	$(BIN)/pytest -m deploy

# Spark 3.5, Delta 3.3 and the other lower bounds of pyproject.toml. They have wheels for Python 3.11 only.
test-oldest: java .venv-oldest/ready .venv-airflow/ready
	.venv-oldest/bin/pytest

# Needs the machine to itself, and GoAccess and OpenBLAS installed. `make bench BENCH=ingest` runs one file.
BENCH ?= small_run cocs_speed equal_quality recom_speed ingest pipeline scale interfaces
bench: java .venv/ready-bench
	@command -v goaccess >/dev/null || { echo "GoAccess is missing: apt install goaccess libopenblas0-pthread."; exit 1; }
	for name in $(BENCH); do $(BIN)/python -m benchmarks.$$name || exit; done

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || \
	{ echo "Java is missing: install Java 17 (apt install openjdk-17-jre-headless, or brew install openjdk@17)."; exit 1; }

.venv/ready-deploy: .venv/ready-dev

.venv/ready-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: name it with make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[spark,$*]'
	touch $@

# Airflow's Spark provider brings pyspark-client, which cannot share an environment with pyspark.
.venv-airflow/ready: | .venv/ready-dev
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D) 'apache-airflow~=3.4.1' 'apache-airflow-providers-apache-spark~=6.3.4'
	touch $@

.venv-oldest/ready: pyproject.toml | .venv/ready-dev
	$(UV) venv --clear --no-python-downloads --python 3.11 $(@D)
	$(UV) pip install --python $(@D) --resolution lowest-direct --editable '.[spark]'
	$(UV) pip install --python $(@D) --editable '.[spark,dev]'
	touch $@
