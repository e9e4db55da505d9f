BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml scripts/install.sh
	bash scripts/install.sh
	touch $@

demo: install
	$(BIN)/seqtab demo

test: install
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p seqtab
	$(BIN)/lint-imports

docs: install
	$(BIN)/python scripts/keys.py > docs/reference/keys.md
