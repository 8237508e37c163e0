# The OpenCL kernel checker, which pytest runs on each rig. It shares the CPU checker's cases.

OPENCL_CHECK = $(BUILD)/tests/opencl/check
OPENCL_CHECK_SOURCES = tests/opencl/check.c tests/kernels/cases.c tests/kernels/support.c \
    $(wildcard kernels/cpu/reference/*.c)

TEST_PROGRAMS += $(if $(filter 0,$(OPENCL)),,$(OPENCL_CHECK))

$(OPENCL_CHECK): $(OPENCL_CHECK_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@
