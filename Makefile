# Each target makes its own virtual environment under .venv/, from the pins in requirements/.
PYTHON ?= python3

.PHONY: run test test-floors lint bench schemas pins clean

run: .venv/run/.ready
	.venv/run/bin/mmpipe run configs/big.yaml

PYTEST = -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)
test: .venv/test/.ready
	.venv/test/bin/python $(PYTEST)

# The same tests, with the oldest version of each dependency that pyproject.toml allows.
test-floors: .venv/floors/.ready
	.venv/floors/bin/python $(PYTEST)

lint: .venv/test/.ready
	.venv/test/bin/ruff check .
	.venv/test/bin/ruff format --check .
	.venv/test/bin/mypy
	.venv/test/bin/lint-imports

bench: .venv/bench/.ready
	.venv/bench/bin/python -m benchmarks $(ARGS)

schemas: .venv/run/.ready
	.venv/run/bin/python -m mmpipe.schemas schemas

# Needs uv. ARGS=--upgrade moves every pin to its newest version.
COMPILE = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
	pyproject.toml --group build $(ARGS)
pins:
	$(COMPILE) --extra s3 --group test --group lint -o requirements/test.txt
	$(COMPILE) -c requirements/test.txt -o requirements/run.txt
	$(COMPILE) -c requirements/test.txt --extra s3 --group bench -o requirements/bench.txt
	uv pip compile --quiet --python-version 3.11 --no-deps --resolution lowest-direct \
		pyproject.toml --extra s3 | $(COMPILE) -c - --extra s3 --group test -o requirements/floors.txt

clean:
	rm -rf .venv data/big out

.venv/%/.ready: requirements/%.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"mmpipe needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile -r $<
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
		--no-build-isolation -e .
	$(@D)/bin/python -m compileall -qq -j 0 pipeline $(@D)/lib || true # pip would use one core
	touch $@
