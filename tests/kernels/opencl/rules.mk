# The OpenCL kernel checker, which pytest runs on each rig. It shares the CPU checker's cases.

OPENCL_CHECK = $(BUILD)/tests/kernels/opencl/check
OPENCL_CHECK_SOURCES = $(wildcard tests/kernels/opencl/*.c) \
    $(addprefix tests/kernels/cpu/,byte_cases.c cases.c reference.c support.c)

TEST_PROGRAMS += $(if $(filter 0,$(OPENCL)),,$(OPENCL_CHECK))

$(OPENCL_CHECK): $(OPENCL_CHECK_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@
