# The command's own code that its C tests link.

$(BUILD)/tests/tools/cli/test_paint: $(BUILD)/tools/cli/paint.o
