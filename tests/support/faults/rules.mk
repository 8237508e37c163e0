# Programs that watch the library's allocations and threads, or make them fail.

FAULT_OBJECTS = $(BUILD)/tests/support/faults/faults.o $(BUILD)/tests/support/faults/tiny_model.o
FAULT_FLAGS = -Wl,--wrap=posix_memalign,--wrap=free,--wrap=pthread_create,--wrap=pthread_join \
    -Wl,--wrap=apn_region_alloc,--wrap=apn_region_alloc_raw,--wrap=apn_region_text \
    -Wl,--wrap=apn_buffer_grow
FAULT_TESTS = $(addprefix $(BUILD)/tests/engine/run/test_,exhaustion staying_up)

$(FAULT_TESTS): $(FAULT_OBJECTS)
$(FAULT_TESTS): LIB_LIBS += $(FAULT_FLAGS)

TEST_PROGRAMS += $(BUILD)/tests/engine/run/test_exhaustion
