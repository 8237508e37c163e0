# The apunn command. pkg-config is asked only when the command is built, so `make lib` needs none
# of these packages. stb's two headers are compiled in, by stb.c. Of CLI_LATE_PACKAGES only the
# headers are used here: the command loads each library when a file needs it.

CODECS ?= system
CLI_SYSTEM_DECODERS = $(patsubst %,tools/cli/decode_%.c,jpeg png webp heif tiff)

ifeq ($(CODECS),system)
CLI_PACKAGES = libcjson libjpeg libpng libwebp libwebpdemux
CLI_LATE_PACKAGES = yaml-0.1 libheif libtiff-4
CLI_LEFT_OUT = tools/cli/decode_stb.c
else ifeq ($(CODECS),stb)
CLI_PACKAGES = libcjson
CLI_LATE_PACKAGES = yaml-0.1
CLI_LEFT_OUT = $(CLI_SYSTEM_DECODERS)
else
$(error CODECS is system or stb, not '$(CODECS)')
endif

CLI_CPPFLAGS = -D_FILE_OFFSET_BITS=64 $(if $(filter stb,$(CODECS)),-DCODECS_STB) \
    $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(CLI_PACKAGES) $(CLI_LATE_PACKAGES)))
CLI_LIBS = $(shell $(PKG_CONFIG) --libs $(CLI_PACKAGES))
CLI_OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(CLI_LEFT_OUT),$(wildcard tools/cli/*.c)))
SETTING_codecs := $(CODECS)

all: $(BUILD)/apunn

$(CLI_OBJECTS): OWN_CPPFLAGS += $(CLI_CPPFLAGS)
$(CLI_OBJECTS): $(BUILD)/codecs.setting

# stb's JPEG writer shifts bits out of a signed integer.
$(BUILD)/tools/cli/stb.o: OWN_CFLAGS += -fwrapv

$(BUILD)/apunn: $(CLI_OBJECTS) $(BUILD)/libapunn.a $(BUILD)/linker.setting
	$(CC) $(CFLAGS) $(LDFLAGS) $(CLI_OBJECTS) $(BUILD)/libapunn.a $(CLI_LIBS) $(LIB_LIBS) -o $@
