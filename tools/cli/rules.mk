# The apunn command. pkg-config is asked only when the command is built, so `make lib` needs none
# of these packages. stb's two headers are compiled in, by stb.c.

CLI_PACKAGES = libjpeg libwebp libwebpdemux libexif libcjson
CLI_CPPFLAGS = -D_FILE_OFFSET_BITS=64 \
    $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(CLI_PACKAGES)))
CLI_LIBS = $(shell $(PKG_CONFIG) --libs $(CLI_PACKAGES))
CLI_OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard tools/cli/*.c))

all: $(BUILD)/apunn

$(CLI_OBJECTS): OWN_CPPFLAGS += $(CLI_CPPFLAGS)

# stb's JPEG writer shifts bits out of a signed integer.
$(BUILD)/tools/cli/stb.o: OWN_CFLAGS += -fwrapv

$(BUILD)/apunn: $(CLI_OBJECTS) $(BUILD)/libapunn.a $(BUILD)/linker.setting
	$(CC) $(CFLAGS) $(LDFLAGS) $(CLI_OBJECTS) $(BUILD)/libapunn.a $(CLI_LIBS) $(LIB_LIBS) -o $@
