# The rigs' drivers, and the small programs around them. docs/internals/rigs.md describes both.

.PHONY: rigs rig-programs

RIG_BUILD = $(BUILD)/tools/dev/rigs
RIG_PROGRAMS = $(addprefix $(RIG_BUILD)/,compile relocate.so kalindi.so counter.so)

TEST_PROGRAMS += $(if $(filter 0,$(OPENCL)),,$(RIG_PROGRAMS))
BENCH_PROGRAMS += $(RIG_BUILD)/compile-arm

rig-programs: all $(RIG_PROGRAMS) $(BUILD)/tools/dev/variants/variants

# They run beside a driver, and so take none of the build's flags.
RIG_FLAGS = -D_GNU_SOURCE -std=c11 -O2 $(WARNINGS)

$(RIG_BUILD)/%.so: tools/dev/rigs/%.c
	@mkdir -p $(@D)
	$(CC) $(RIG_FLAGS) -fPIC -shared $< -ldl -o $@

# Oclgrind is built without run-time type information.
$(RIG_BUILD)/counter.so: tools/dev/rigs/counter.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -Wall -Wextra -fno-rtti -fPIC -shared $< -loclgrind -o $@

$(RIG_BUILD)/compile: tools/dev/rigs/compile.c
	@mkdir -p $(@D)
	$(CC) $(RIG_FLAGS) $< -ldl -o $@

$(RIG_BUILD)/compile-arm: tools/dev/rigs/compile.c tools/dev/rigs/fences.c
	@mkdir -p $(@D)
	aarch64-linux-gnu-gcc $(RIG_FLAGS) -rdynamic $^ -o $@

DRIVERS ?= mesa ocloc $(if $(INTEL_CPU),intel-cpu) $(if $(filter bench,$(MAKECMDGOALS)),mesa-arm)

rigs: test-setup
	@$(PYTHON) tools/dev/rigs/unpacked.py $(DRIVERS)

test-slow bench: $(if $(filter 0,$(OPENCL)),,rigs)
test: $(if $(INTEL_CPU),rigs)
