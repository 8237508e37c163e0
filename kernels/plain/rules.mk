# The plain-layout loops: with the compiler's default flags, and on x86-64 for the wider tiers too.

PLAIN_TIERS := baseline $(if $(shell echo __x86_64__ | $(CC) $(CFLAGS) -E -P - | grep -x 1),avx2 avx512)
PLAIN_FLAGS_avx2 = -mavx2 -mfma
PLAIN_FLAGS_avx512 = -mavx512f -mfma
PLAIN_OBJECTS = $(PLAIN_TIERS:%=$(BUILD)/kernels/plain/%.o)
LIB_OBJECTS += $(PLAIN_OBJECTS)

# The loops round by adding a large constant, which -ffast-math would remove.
$(PLAIN_OBJECTS): $(BUILD)/kernels/plain/%.o: kernels/plain/plain.c
	@mkdir -p $(@D)
	$(COMPILE) -ffp-contract=fast -fno-associative-math $(PLAIN_FLAGS_$*) -DPLAIN_TABLE=apn_plain_$* -c $< -o $@
