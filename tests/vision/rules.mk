# Programs that the tests of frames and models run.

VISION_PROGRAMS = $(addprefix $(BUILD)/tests/vision/,allocations fastestdet kiosk)

TEST_PROGRAMS += $(VISION_PROGRAMS)

$(BUILD)/tests/vision/allocations: $(BUILD)/tests/vision/allocations.o
$(BUILD)/tests/vision/allocations: WRAPPED = -Wl,--wrap=posix_memalign,--wrap=free
$(BUILD)/tests/vision/fastestdet: $(BUILD)/tests/vision/fastestdet.o
$(BUILD)/tests/vision/kiosk: $(BUILD)/tools/example/kiosk.o

$(VISION_PROGRAMS): $(BUILD)/libapunn.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(WRAPPED) $(filter %.o,$^) $(BUILD)/libapunn.a $(LIB_LIBS) -o $@
