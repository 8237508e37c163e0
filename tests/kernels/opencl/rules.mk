# The OpenCL kernel checker, which pytest runs on each rig. It shares the CPU checker's cases.

OPENCL_CHECK = $(BUILD)/tests/kernels/opencl/check
OPENCL_CHECK_SOURCES = tests/kernels/opencl/check.c tests/kernels/cpu/cases.c tests/kernels/cpu/support.c \
    tests/kernels/cpu/reference.c

TEST_PROGRAMS += $(if $(filter 0,$(OPENCL)),,$(OPENCL_CHECK))

$(OPENCL_CHECK): $(OPENCL_CHECK_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@
