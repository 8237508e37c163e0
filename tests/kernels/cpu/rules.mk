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

# The same, with AVX-VNNI's kernels in AVX-512's encoding of their instructions, for processors that
# have only that. These objects come before the library, and so replace its own.
LONG_VNNI = $(BUILD)/tests/kernels/cpu/long_vnni
LONG_VNNI_OBJECTS = $(patsubst kernels/cpu/%.c,$(LONG_VNNI)/%.o,kernels/cpu/tiers.c $(CPU_DOT_SOURCES))

$(LONG_VNNI)/%.o: kernels/cpu/%.c $(BUILD)/compiler.setting
	@mkdir -p $(@D)
	$(COMPILE) $(CPU_FLAGS_avx2) -DAPN_TIER_avx2 -DAPN_WITH_DOT -DAPN_LONG_VNNI -c $< -o $@

$(LONG_VNNI)/check: $(KERNEL_CHECK_SOURCES:%.c=$(BUILD)/%.o) $(LONG_VNNI_OBJECTS) $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@
