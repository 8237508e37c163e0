# Installation, the source archive and the demo.

BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(DATADIR)/man
INSTALL ?= install
LDCONFIG ?= ldconfig

HEADERS = engine/apunn.h models/apunn_vision.h
MAN_PAGES = $(wildcard tools/*/*.1)
# apunn-fetch's code and catalogue keep their paths, under $(DATADIR)/apunn.
FETCH_FILES = tools/__init__.py $(wildcard tools/fetch/*.py) models/catalogue.json
DIST_FILES = $(wildcard .ci .clang-format .clang-tidy .gitignore Makefile README.md docs engine \
    kernels models pyproject.toml tests tools)

staged = $(call quoted,$(DESTDIR)$(1))
staged_in = $(foreach file,$(2),$(call staged,$(1)/$(file)))

.PHONY: install install-lib uninstall dist demo

install-lib: lib
	$(INSTALL) -d $(call staged,$(INCLUDEDIR)) $(call staged,$(LIBDIR)/pkgconfig)
	$(INSTALL) -m 644 $(HEADERS) $(call staged,$(INCLUDEDIR))
	$(INSTALL) -m 644 $(BUILD)/libapunn.a $(call staged,$(LIBDIR))
	$(INSTALL) -m 755 $(BUILD)/$(SHARED) $(call staged,$(LIBDIR))
	ln -sf $(SHARED) $(call staged,$(LIBDIR)/$(SONAME))
	ln -sf $(SONAME) $(call staged,$(LIBDIR)/libapunn.so)
	sed $(foreach name,PREFIX LIBDIR INCLUDEDIR VERSION,$(call substitute,$(name),$($(name)))) \
	    $(call substitute,LIBS,$(LIB_LIBS)) tools/dev/setup/apunn.pc.in >$(BUILD)/apunn.pc
	$(INSTALL) -m 644 $(BUILD)/apunn.pc $(call staged,$(LIBDIR)/pkgconfig)
	@rm $(BUILD)/apunn.pc
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || $(LDCONFIG) || true)

install: all install-lib
	$(INSTALL) -d $(call staged,$(BINDIR)) $(call staged,$(MANDIR)/man1) \
	    $(call staged_in,$(DATADIR)/apunn,models tools/fetch)
	$(INSTALL) -m 755 $(BUILD)/apunn $(call staged,$(BINDIR))
	$(INSTALL) -m 644 $(MAN_PAGES) $(call staged,$(MANDIR)/man1)
	for file in $(FETCH_FILES); do \
	    $(INSTALL) -m 644 $$file $(call staged,$(DATADIR)/apunn/)$$file || exit; done
	sed $(call substitute,HOME,$(DATADIR)/apunn) tools/fetch/apunn-fetch.in \
	    >$(call staged,$(BINDIR)/apunn-fetch)
	chmod 755 $(call staged,$(BINDIR)/apunn-fetch)

# Models under the prefix stay, and so do the folders that hold them.
uninstall:
	rm -f $(call staged_in,$(INCLUDEDIR),$(notdir $(HEADERS))) \
	    $(call staged_in,$(LIBDIR),libapunn.a libapunn.so $(SONAME) $(SHARED) pkgconfig/apunn.pc) \
	    $(call staged_in,$(BINDIR),apunn apunn-fetch) \
	    $(call staged_in,$(MANDIR)/man1,$(notdir $(MAN_PAGES))) \
	    $(call staged_in,$(DATADIR)/apunn,$(FETCH_FILES))
	rmdir $(call staged_in,$(DATADIR)/apunn,tools/fetch tools models) \
	    $(call staged,$(DATADIR)/apunn) 2>/dev/null || true

dist: $(BUILD)/apunn-$(VERSION).tar.gz

$(BUILD)/apunn-$(VERSION).tar.gz: FORCE
	@mkdir -p $(@D)
	tar --create --gzip --file $@ --sort=name --owner=0 --group=0 --numeric-owner \
	    --exclude=__pycache__ --exclude='*.onnx' --transform 's,^,apunn-$(VERSION)/,S' $(DIST_FILES)

demo:
	@$(PACKAGES) build fetch
	@echo 'demo: building' >&2
	@$(MAKE) $(PARALLEL) --silent ASSERTIONS= all
	@sh tools/dev/setup/demo.sh $(BUILD) $(call quoted,$(value IMAGE))
