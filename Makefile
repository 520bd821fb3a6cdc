PYTHON ?= python3
# More packages to test with, such as: make test WITH=torch
WITH ?=

.PHONY: demo docs test benchmark check-wheel check-oldest

demo: .venv/demo/ready
	.venv/demo/bin/eigenimage demo --force

docs: .venv/docs/ready
	.venv/docs/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	@echo "Open build/site/docs/index.html"

test: .venv/test/ready
	$(if $(WITH),.venv/test/bin/pip install --quiet $(WITH))
	.venv/test/bin/ruff check
	.venv/test/bin/ruff format --check
	.venv/test/bin/mypy
	.venv/test/bin/lint-imports --no-cache
	.venv/test/bin/pytest --quiet --numprocesses auto --dist loadgroup

benchmark: .venv/benchmark/ready
	.venv/benchmark/bin/python -m benchmarks $(ARGS)

# The manual's code and the doctests, against the built wheel with no extras, run outside the checkout.
check-wheel:
	$(PYTHON) -m venv --clear .venv/wheel
	.venv/wheel/bin/pip wheel --quiet --no-deps --wheel-dir .venv/wheel/built .
	.venv/wheel/bin/pip install --quiet .venv/wheel/built/*.whl hypothesis pytest
	.venv/wheel/bin/pytest --quiet tests/test_manual.py tests/test_docstrings.py

# Every test, on the oldest release of each dependency that pyproject.toml allows.
check-oldest:
	$(PYTHON) -m venv --clear .venv/oldest
	$(PYTHON) .ci/oldest.py > .venv/oldest/pins.txt
	.venv/oldest/bin/pip install --quiet --constraint .venv/oldest/pins.txt ".[test]"
	.venv/oldest/bin/pytest --quiet --numprocesses auto --dist loadgroup

.venv/%/ready: pyproject.toml
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet --editable "$(if $(filter demo,$*),.,.[$*])"
	touch $@
