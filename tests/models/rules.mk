# Programs that the tests of frames and models run.

VISION_PROGRAMS = $(addprefix $(BUILD)/tests/models/,allocations fastestdet float_mode kiosk tracker_memory)

TEST_PROGRAMS += $(VISION_PROGRAMS)

$(BUILD)/tests/models/allocations: $(BUILD)/tests/models/allocations.o
$(BUILD)/tests/models/tracker_memory: $(BUILD)/tests/models/tracker_memory.o
$(BUILD)/tests/models/allocations $(BUILD)/tests/models/tracker_memory: \
    WRAPPED = -Wl,--wrap=posix_memalign,--wrap=free
$(BUILD)/tests/models/fastestdet: $(BUILD)/tests/models/fastestdet.o
$(BUILD)/tests/models/float_mode: $(BUILD)/tests/models/float_mode.o
$(BUILD)/tests/models/kiosk: $(BUILD)/tools/example/kiosk.o

$(VISION_PROGRAMS): $(BUILD)/libapunn.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(WRAPPED) $(filter %.o,$^) $(BUILD)/libapunn.a $(LIB_LIBS) -o $@
