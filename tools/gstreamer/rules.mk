# The GStreamer element, which `make` builds where GStreamer's development files are there. It
# finds the library in the folder above its own, in the build and once installed.

GST_PACKAGES = gstreamer-video-1.0 gstreamer-base-1.0 libcjson
GSTREAMER ?= $(shell $(PKG_CONFIG) --exists $(GST_PACKAGES) 2>/dev/null && echo 1)
GSTDIR ?= $(LIBDIR)/gstreamer-1.0
GST_PLUGIN = $(BUILD)/gstreamer-1.0/libgstapunn.so
GST_CPPFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(GST_PACKAGES)))
GST_OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard tools/gstreamer/*.c))

# The command's parts that write JSON, draw, and read labels.
GST_CLI_PARTS = report json utf8 marks paint labels label_lines label_document yaml_tree \
    late_library files source console failure

.PHONY: gstreamer install-gstreamer

ifeq ($(GSTREAMER),1)
all: gstreamer
install: install-gstreamer
gstreamer: $(GST_PLUGIN)
else
gstreamer:
	$(error the element needs the development files of $(GST_PACKAGES); on Debian, \
	    install libgstreamer-plugins-base1.0-dev and libcjson-dev)
endif

$(GST_OBJECTS): OWN_CPPFLAGS += $(GST_CPPFLAGS)

$(GST_PLUGIN): $(GST_OBJECTS) $(GST_CLI_PARTS:%=$(BUILD)/tools/cli/%.o) $(BUILD)/libapunn.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--as-needed -Wl,-rpath,'$$ORIGIN/..' $^ \
	    $(shell $(PKG_CONFIG) --libs $(GST_PACKAGES)) $(LIB_LIBS) -o $@

install-gstreamer: gstreamer install-lib
	$(INSTALL) -D -m 755 $(GST_PLUGIN) $(call staged,$(GSTDIR)/libgstapunn.so)
	$(call finish_binary,$(GSTDIR)/libgstapunn.so)
	@[ $(call quoted,$(GSTDIR)) = "$$($(PKG_CONFIG) --variable=pluginsdir gstreamer-1.0)" ] || \
	    echo 'For GStreamer to find the element, add to GST_PLUGIN_PATH:' $(call quoted,$(GSTDIR))
