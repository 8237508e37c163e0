# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target, with seeds from the function NAME of seeds.py
# or command_seeds.py. `make fuzz` runs each for FUZZ_SECONDS, in a build with the sanitizers. What
# a target learns stays in its folder under $(BUILD)/fuzz/work, as do its log and its findings.

FUZZ_SECONDS ?= 60
FUZZ_CC ?= clang-14
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_OPTIONS = -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=60 -print_final_stats=1

.PHONY: fuzz fuzz-programs fuzz-runs

fuzz:
	@$(PACKAGES) build test lint
	@sh tools/dev/setup/venv.sh $(VENV) test
	@$(MAKE) $(PARALLEL) --silent python-package
	@$(MAKE) $(PARALLEL) --silent BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) OPENCL=0 FUZZ_BUILD=1 \
	    ASSERTIONS=1 CFLAGS='-O1 -g1 -fsanitize=address' fuzz-programs
	@$(MAKE) $(PARALLEL) --silent --keep-going fuzz-runs

# The layers' unrolled kernels get the address checks alone, as calls: with the rest, each file
# takes minutes to compile.
ifdef FUZZ_BUILD
FUZZ_KERNEL_FLAGS = -mllvm -asan-instrumentation-with-call-threshold=0 -Wno-pass-failed
FUZZ_OTHER_FLAGS = -fsanitize=undefined,fuzzer-no-link -fno-sanitize-recover=all
OWN_CFLAGS += $(if $(findstring /kernels/cpu/,$@),$(FUZZ_KERNEL_FLAGS),$(FUZZ_OTHER_FLAGS))
endif

fuzz-programs: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/fuzz_%)

# The library's targets link with the fault hooks, and the others with the command's parts.
FUZZ_LIBRARY = $(addprefix $(BUILD)/tests/fuzz/fuzz_,onnx tflite cache)
FUZZ_LINK = $(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=undefined,fuzzer $(filter %.o,$^) \
    $(BUILD)/libapunn.a

$(FUZZ_LIBRARY): %: %.o $(FAULT_OBJECTS) $(BUILD)/libapunn.a
	$(FUZZ_LINK) $(FAULT_FLAGS) $(LIB_LIBS) -o $@

$(addprefix $(BUILD)/tests/fuzz/fuzz_,onnx tflite): $(BUILD)/tests/fuzz/models.o
$(BUILD)/tests/fuzz/fuzz_onnx: $(BUILD)/tests/fuzz/mutate_fields.o

$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(filter-out %/main.o,$(CLI_OBJECTS)) \
    $(BUILD)/libapunn.a
	$(FUZZ_LINK) $(CLI_LIBS) $(LIB_LIBS) -o $@

$(BUILD)/tests/fuzz/%.o: OWN_CPPFLAGS += $(CLI_CPPFLAGS)

fuzz-runs: $(FUZZ_TARGETS:%=fuzz-run-%)

# Clang 14's AddressSanitizer cannot place its memory where the kernel randomises addresses widely.
fuzz-run-%: WORK = $(BUILD)/fuzz/work/$*
fuzz-run-%: FORCE
	@BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -m fuzz.seeds $* $(WORK)/corpus
	@setarch --addr-no-randomize $(BUILD)/fuzz/tests/fuzz/fuzz_$* $(FUZZ_OPTIONS) \
	    -artifact_prefix=$(WORK)/ $(WORK)/corpus >$(WORK)/log 2>&1 || { tail -60 $(WORK)/log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' $(WORK)/log)"
