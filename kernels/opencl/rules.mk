# The OpenCL backend's part of the library, and the kernel sources that it carries.

# Even without OpenCL, the planner can work out what a GPU would do.
ifeq ($(OPENCL),0)
OPENCL_HOST = $(addprefix engine/opencl/,absent.c choose.c fuse.c pack.c recipe.c variant.c)
else
OPENCL_HOST = $(filter-out %/absent.c,$(wildcard engine/opencl/*.c))
endif
LIB_OBJECTS += $(OPENCL_HOST:%.c=$(BUILD)/%.o)

OPENCL_KERNELS = kernels/opencl/arguments.h $(sort $(wildcard kernels/opencl/*.cl))

# Each file becomes a string. The library joins them itself, so #include lines are blanked. So
# are comments that start a line, which keeps the numbers of the lines.
$(BUILD)/generated/opencl_sources.h: $(OPENCL_KERNELS) kernels/opencl/rules.mk
	@mkdir -p $(@D)
	@for file in $(OPENCL_KERNELS); do \
	    name=$${file##*/}; \
	    echo "static const char $${name%.*}_text[] ="; \
	    sed -e 's/^#include.*//' -e 's/^ *//' -e 's|^/\*.*\*/$$||' -e '\|^/\*.*[^\\]$$|,\|\*/$$|s/.*//' \
	        -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $$file; \
	    echo ';'; \
	done >$@

$(BUILD)/engine/opencl/program.o: $(BUILD)/generated/opencl_sources.h
