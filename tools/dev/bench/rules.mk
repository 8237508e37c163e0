# The benchmarks. A folder's own rules.mk adds to BENCH_PROGRAMS whatever they need built.

.PHONY: bench bench-programs

BENCH_PROGRAMS += $(BUILD)/bench/peak.so $(BUILD)/bench/choose

$(BUILD)/bench/peak.so: tools/dev/bench/peak.c
	@mkdir -p $(@D)
	$(CC) -O2 -march=native -ffp-contract=fast $(WARNINGS) -fPIC -shared $< -o $@

$(BUILD)/bench/choose: $(BUILD)/tools/dev/bench/choose.o $(BUILD)/libapunn.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@

.SECONDEXPANSION:
bench-programs: all $$(BENCH_PROGRAMS) $$(TEST_PROGRAMS)

# A part whose download fails says so in its place.
bench: test-setup
	@sh tools/dev/setup/venv.sh $(VENV) bench bench-alone
	@$(MAKE) $(PARALLEL) --silent bench-programs
	@$(if $(CORPUS),,$(BUILD)/apunn-fetch --dir $(BUILD)/bench/fetched yunet mtcnn astronaut >&2 || true)
	@BUILD=$(BUILD) CORPUS=$(call quoted,$(CORPUS)) $(PYTHON) -m tools.dev.bench $(BENCH_FLAGS)
