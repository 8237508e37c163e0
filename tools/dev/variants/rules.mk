# The list of OpenCL programs, for checks that compile them outside a driver.

OPENCL_VARIANTS = $(BUILD)/tools/dev/variants/variants

TEST_PROGRAMS += $(OPENCL_VARIANTS)

$(OPENCL_VARIANTS): $(OPENCL_VARIANTS).o $(BUILD)/engine/opencl/recipe.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
