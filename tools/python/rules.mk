# The Python package, laid out with links as it is installed. The tests import it from there, and
# build_hook.py puts the same files into the wheel.

PYTHON_PACKAGE = $(BUILD)/python/apunn
PYTHON_FILES = $(wildcard tools/python/apunn/*.py) tools/python/apunn/py.typed models/catalogue.json
SETTING_python := $(CURDIR) $(SHARED) $(PYTHON_FILES)

.PHONY: python-package
all: python-package
python-package: $(PYTHON_PACKAGE)/libmessages.so $(BUILD)/$(SHARED)

$(PYTHON_PACKAGE)/libmessages.so: $(BUILD)/tools/python/messages.o $(BUILD)/python.setting
	rm -rf $(@D)
	mkdir -p $(@D)
	ln -sr $(PYTHON_FILES) $(@D)
	ln -sr tools/fetch $(@D)/_fetch
	ln -s ../../$(SHARED) $(@D)/libapunn.so
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $< -o $@
