# Builds the libraries and the command line. README.md lists the targets.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OPENCL ?= 1

WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
OWN_CPPFLAGS = -D_GNU_SOURCE -Iengine -Imodels -I. -I$(BUILD)/generated
OWN_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -fno-math-errno $(WARNINGS)
COMPILE = $(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(CFLAGS) -MMD -MP

.PHONY: all lib
all: lib

# Each part adds its own objects to LIB_OBJECTS.
LIB_SOURCES = $(filter-out engine/opencl/%,$(wildcard engine/*/*.c engine/*/*/*.c models/*.c))
LIB_OBJECTS = $(LIB_SOURCES:%.c=$(BUILD)/%.o)
include $(wildcard kernels/*/rules.mk)

lib: $(BUILD)/libapunn.a

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/libapunn.a: $(LIB_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# Each tests/c/test_NAME.c is one cmocka program.
$(BUILD)/tests/c/test_%: $(BUILD)/tests/c/test_%.o $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libapunn.a -lcmocka -lm -pthread -o $@

include $(wildcard tools/*/rules.mk tests/*/rules.mk)
.SECONDARY:
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
