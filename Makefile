# Builds the libraries and the command line. docs/install.md lists the targets and variables, and
# docs/internals/testing.md those for tests.

BUILD ?= build
OPTIMIZE = -O2
# Unwind tables would be 7% of the stripped library, and debuggers have what -g gives them.
DEBUG = -g
CFLAGS ?= $(OPTIMIZE) $(DEBUG) -fno-asynchronous-unwind-tables
PKG_CONFIG ?= pkg-config
OPENCL ?= 1
PREFIX ?= /usr/local
DATADIR ?= $(PREFIX)/share

VERSION := $(shell sed -n 's/.*define APUNN_VERSION "\(.*\)"/\1/p' engine/apunn.h)
SONAME = libapunn.so.$(firstword $(subst ., ,$(VERSION)))
SHARED = libapunn.so.$(VERSION)

WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)

# Only test builds check the inner contracts, since the library must never abort its host. What
# reaches users or is timed has no assertions, whatever the caller's environment says.
UNCHECKED_GOALS = $(filter install% demo bench bench-programs,$(MAKECMDGOALS))
override ASSERTIONS := $(if $(UNCHECKED_GOALS),,$(filter 1,$(ASSERTIONS)))

OWN_CPPFLAGS = -D_GNU_SOURCE $(if $(ASSERTIONS),,-DNDEBUG) -Iengine -Imodels -I. -I$(BUILD)/generated
OWN_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -fno-math-errno $(WARNINGS)
COMPILE = $(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(CFLAGS) -MMD -MP

# Before glibc 2.34, dlopen is in libdl.
LIB_LIBS = -lm -ldl -pthread

# The targets that set a machine up go on in a second make, which sees what the first installed.
VENV ?= .venv
PYTHON = $(VENV)/bin/python
PACKAGES ?= sh tools/dev/setup/packages.sh
JOBS ?= $(shell nproc)
PARALLEL = --no-print-directory --output-sync=target $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Text as one word of the shell, and as sed's replacement for @NAME@.
quoted = '$(subst ','\'',$(1))'
substitute = -e $(call quoted,s|@$(1)@|$(subst |,\|,$(subst &,\&,$(subst \,\\,$(2))))|)

.PHONY: all lib clean FORCE
all: lib

# Each part adds its own objects to LIB_OBJECTS.
LIB_SOURCES = $(filter-out engine/opencl/%,$(wildcard engine/*/*.c engine/*/*/*.c models/*.c models/*/*.c))
LIB_OBJECTS = $(LIB_SOURCES:%.c=$(BUILD)/%.o)
include $(wildcard kernels/*/rules.mk)

# Built for size: code that runs once for a model or a context, code that leaves its work to the
# kernels or a driver, and the scalar tier on x86, where it is never the best.
COLD_FOLDERS = $(addprefix engine/,onnx tflite describe graph/control graph/lowering graph/passes opencl) \
    models/description $(if $(filter sse2,$(CPU_KNOWN_TIERS)),kernels/cpu/scalar)
COLD_FILES = $(addprefix engine/graph/ops/,attention attributes einsum recurrent) \
    $(addprefix engine/cpu/,braids byte_elementwise channels plain widened) \
    $(addprefix engine/run/,context device marker model options probe records report specimen \
    warm_up)
$(foreach folder,$(COLD_FOLDERS),$(BUILD)/$(folder)/%.o): OPTIMIZE = -Os
$(COLD_FILES:%=$(BUILD)/%.o): OPTIMIZE = -Os

lib: $(BUILD)/libapunn.a $(BUILD)/libapunn.so

$(BUILD)/%.o: %.c $(BUILD)/compiler.setting
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/libapunn.a: $(LIB_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $(LIB_OBJECTS)

$(BUILD)/$(SHARED): $(LIB_OBJECTS) engine/exports.map $(BUILD)/linker.setting
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,--version-script,engine/exports.map \
	    -Wl,--as-needed $(LIB_OBJECTS) $(LIB_LIBS) -o $@

$(BUILD)/libapunn.so: $(BUILD)/$(SHARED)
	ln -sf $(SHARED) $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# A .setting file is rewritten only when its text changes, which rebuilds what depends on it.
SETTING_compiler := $(CC) $(CPPFLAGS) $(CFLAGS) OPENCL=$(OPENCL) ASSERTIONS=$(ASSERTIONS)
SETTING_linker := $(LDFLAGS)
SETTING_datadir := $(DATADIR)

$(BUILD)/%.setting: FORCE
	@mkdir -p $(@D)
	@printf '%s\n' $(call quoted,$(SETTING_$*)) | cmp -s - $@ || \
	    printf '%s\n' $(call quoted,$(SETTING_$*)) >$@

$(LIB_OBJECTS): $(BUILD)/compiler.setting
$(BUILD)/models/find.o: $(BUILD)/datadir.setting
$(BUILD)/models/find.o: OWN_CPPFLAGS += -DAPN_DATA_DIR=$(call quoted,"$(DATADIR)")

clean:
	rm -rf $(BUILD)

# The order matters: the fuzzers' rules name objects of tools/cli and of tests/support/faults.
include $(wildcard tools/*/rules.mk tools/dev/*/rules.mk tests/*/*/rules.mk tests/*/rules.mk)
include tests/rules.mk
.SECONDARY:
.DELETE_ON_ERROR:
-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
