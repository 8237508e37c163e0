# The OpenCL test layer, which the ICD loader inserts when OPENCL_LAYERS names it.

OPENCL_LAYER = $(BUILD)/tests/support/opencl_layer/librig.so

TEST_PROGRAMS += $(if $(filter 0,$(OPENCL)),,$(OPENCL_LAYER))

$(OPENCL_LAYER): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/opencl_layer/*.c))
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -pthread -o $@

# PoCL compiles slowly, so the C tests of every build share pytest's cache of its work.
POCL_CACHE_DIR ?= $(abspath $(BUILD))/pocl-cache
export POCL_CACHE_DIR
