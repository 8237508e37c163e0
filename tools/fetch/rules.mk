# The download command, as it runs from the checkout.

all: $(BUILD)/apunn-fetch

SETTING_checkout := $(CURDIR)

$(BUILD)/apunn-fetch: tools/fetch/apunn-fetch.in $(BUILD)/checkout.setting
	sed $(call substitute,HOME,$(CURDIR)) $< >$@
	chmod 755 $@
