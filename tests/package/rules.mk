# A small application of the shared library, which the tests run from cross builds.

$(BUILD)/tests/package/faces: $(BUILD)/tests/package/faces.o $(BUILD)/libapunn.so
	$(CC) $(CFLAGS) $(LDFLAGS) $< -L$(BUILD) -Wl,-rpath,'$$ORIGIN/../..' -lapunn -o $@
