# The OpenCL backend's part of the library.

LIB_OBJECTS += $(BUILD)/engine/opencl/absent.o
