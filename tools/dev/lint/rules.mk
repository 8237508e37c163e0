# Formatting and static checks of every source file, the tests included.

CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14

sources = $(sort $(shell find engine kernels models tools tests -name '*.$(1)'))
TIDY_SOURCES = $(call sources,c)
TIDY_FLAGS = $(OWN_CPPFLAGS) $(CPPFLAGS) -UNDEBUG -std=c11 $(WARNINGS)

.PHONY: lint lint-format lint-tidy lint-python lint-structure

lint:
	@$(PACKAGES) build test lint
	@sh tools/dev/setup/venv.sh $(VENV) test lint
	@$(MAKE) $(PARALLEL) --silent --keep-going lint-format lint-python lint-structure lint-tidy

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(foreach kind,c h cl cpp,$(call sources,$(kind)))

lint-python:
	$(PYTHON) -m ruff check --quiet
	$(PYTHON) -m ruff format --check --quiet
	$(PYTHON) -m mypy

lint-structure:
	$(PYTHON) -m tools.dev.lint.structure

lint-tidy: $(TIDY_SOURCES:%.c=$(BUILD)/%.tidy)

# A stamp records that a file passed. Building comes first, for the generated headers.
$(BUILD)/%.tidy: %.c .clang-tidy | lib
	@mkdir -p $(@D)
	$(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) >$@ 2>&1 || { cat $@; exit 1; }
	$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<

# Every tier has the same source, so one stands for all: the last, which is the widest.
TIDY_TIER = $(lastword $(CPU_TIERS))
$(BUILD)/kernels/cpu/%.tidy: TIDY_FLAGS += $(CPU_FLAGS_$(TIDY_TIER)) -DAPN_TIER_$(TIDY_TIER)
$(BUILD)/tools/cli/%.tidy $(BUILD)/tests/fuzz/%.tidy: TIDY_FLAGS += $(CLI_CPPFLAGS)
$(BUILD)/tools/gstreamer/%.tidy $(BUILD)/tests/tools/gstreamer/%.tidy: TIDY_FLAGS += $(GST_CPPFLAGS)
