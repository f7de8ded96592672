PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint java

demo: java .venv/ready-spark
	$(BIN)/cocluster demo

test: java lint
	$(BIN)/pytest

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || \
	{ echo "Java is missing: install Java 17 (apt install openjdk-17-jre-headless, or brew install openjdk@17)."; exit 1; }

.venv/ready-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: name it with make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[spark,$*]'
	touch $@
