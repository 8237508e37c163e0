# An application around the GStreamer element.

GST_APPLICATION = $(BUILD)/tests/tools/gstreamer/application
TEST_PROGRAMS += $(if $(filter 1,$(GSTREAMER)),$(GST_APPLICATION))

$(GST_APPLICATION).o: OWN_CPPFLAGS += $(GST_CPPFLAGS)
$(GST_APPLICATION): %: %.o
	$(CC) $(CFLAGS) $(LDFLAGS) $< $(shell $(PKG_CONFIG) --libs $(GST_PACKAGES)) -o $@
