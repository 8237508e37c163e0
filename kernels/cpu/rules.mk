# Compiles kernels/cpu/tiers.c once, and every other file here once for each tier that the
# compiler's target can have, or for those that TIERS names.

CPU_MACROS := $(shell $(CC) $(CPPFLAGS) $(CFLAGS) -dM -E -x c /dev/null | cut -d' ' -f2)
CPU_KNOWN_TIERS = scalar

# kernels/cpu/tiers.h makes the same choice.
ifneq ($(filter __x86_64__ __i386__,$(CPU_MACROS)),)
CPU_KNOWN_TIERS += sse2 avx avx2 avx512
else ifneq ($(filter __aarch64__ __arm__,$(CPU_MACROS)),)
CPU_KNOWN_TIERS += neon
endif

CPU_UNKNOWN_TIERS = $(filter-out $(CPU_KNOWN_TIERS),$(TIERS))
ifneq ($(CPU_UNKNOWN_TIERS),)
$(error TIERS names $(CPU_UNKNOWN_TIERS), but the tiers of $(CC)'s target are: $(CPU_KNOWN_TIERS))
endif
CPU_TIERS := $(filter $(or $(strip $(TIERS)),%),$(CPU_KNOWN_TIERS))

CPU_FLAGS_sse2 = -msse2
CPU_FLAGS_avx = -mavx
CPU_FLAGS_avx2 = -mavx2 -mfma
CPU_FLAGS_avx512 = -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma
ifneq ($(filter __arm__,$(CPU_MACROS)),)
CPU_FLAGS_neon = $(if $(filter __ARM_NEON,$(CPU_MACROS)),,-march=armv7-a -mfpu=neon \
    $(if $(filter __SOFTFP__,$(CPU_MACROS)),-mfloat-abi=softfp))
endif

# With these flags a tier has dot products of bytes. An older compiler builds it without them.
CPU_DOT_FLAGS_avx2 = -mavxvnni
CPU_DOT_FLAGS_avx512 = -mavx512vnni
CPU_DOT_FLAGS_neon = $(if $(filter __aarch64__,$(CPU_MACROS)),-march=armv8.2-a+dotprod)
CPU_DOT_TIERS := $(foreach tier,$(CPU_TIERS),$(if $(CPU_DOT_FLAGS_$(tier)),$(shell \
    $(CC) $(CPU_DOT_FLAGS_$(tier)) -E -x c /dev/null >/dev/null 2>&1 && echo $(tier))))

CPU_SOURCES = $(filter-out kernels/cpu/tiers.c,$(wildcard kernels/cpu/*.c))
CPU_DOT_SOURCES = kernels/cpu/byte_depthwise.c kernels/cpu/byte_rolling.c kernels/cpu/byte_product.c
LIB_OBJECTS += $(BUILD)/kernels/cpu/tiers.o

SETTING_tiers := $(foreach tier,$(CPU_TIERS),X($(tier),APUNN_ISA_$(shell echo $(tier) | tr a-z A-Z)))
$(BUILD)/kernels/cpu/tiers.o: $(BUILD)/tiers.setting
$(BUILD)/kernels/cpu/tiers.o: OWN_CPPFLAGS += '-DAPN_BUILT_TIERS(X)=$(SETTING_tiers)'

# Takes a folder for the objects, their tier, their sources and further flags. The kernels round by
# adding a large constant, which -ffast-math would remove.
define CPU_TIER_RULES
LIB_OBJECTS += $(3:kernels/cpu/%.c=$(BUILD)/kernels/cpu/$(1)/%.o)

$$(BUILD)/kernels/cpu/$(1)/%.o: kernels/cpu/%.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(CPU_FLAGS_$(2)) -fno-associative-math -DAPN_TIER_$(2) $(4) \
	    $(if $(filter $(2),$(CPU_DOT_TIERS)),-DAPN_DOT_BUILT) -c $$< -o $$@
endef
$(foreach tier,$(CPU_TIERS),$(eval $(call CPU_TIER_RULES,$(tier),$(tier),$(CPU_SOURCES))))
$(foreach tier,$(CPU_DOT_TIERS),$(eval $(call CPU_TIER_RULES,$(tier)_dot,$(tier),\
    $(CPU_DOT_SOURCES),$(CPU_DOT_FLAGS_$(tier)) -DAPN_WITH_DOT)))
