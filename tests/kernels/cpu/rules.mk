# The CPU kernel checker. It runs with the C tests, and pytest runs it under emulators.

KERNEL_CHECK = $(BUILD)/tests/kernels/cpu/check
KERNEL_CHECK_SOURCES = $(wildcard tests/kernels/cpu/*.c)

TEST_PROGRAMS += $(KERNEL_CHECK)

$(KERNEL_CHECK): $(KERNEL_CHECK_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@

test-c: $(KERNEL_CHECK).run

$(KERNEL_CHECK).run: $(KERNEL_CHECK) FORCE
	@echo $<
	@$<
