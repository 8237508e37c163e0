# The list of OpenCL programs, for checks that compile them outside a driver.

OPENCL_VARIANTS = $(BUILD)/tools/dev/variants/variants

TEST_PROGRAMS += $(OPENCL_VARIANTS)

$(OPENCL_VARIANTS): $(OPENCL_VARIANTS).o $(patsubst %,$(BUILD)/engine/opencl/%.o,fit fuse pack recipe variant)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@
