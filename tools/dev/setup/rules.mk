# Installation, the source archive and the demo.

BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(DATADIR)/man
INSTALL ?= install
LDCONFIG ?= ldconfig
STRIP ?= $(shell $(CC) -print-prog-name=strip)

HEADERS = engine/apunn.h models/apunn_vision.h
MAN_PAGES = $(wildcard tools/*/*.1)
# apunn-fetch's code and catalogue keep their paths, under $(DATADIR)/apunn.
FETCH_FILES = tools/__init__.py $(wildcard tools/fetch/*.py) models/catalogue.json
CMAKE_FILES = apunnConfig.cmake apunnConfigVersion.cmake
# Under $(DATADIR), where each shell looks. The files of those names are in tools/cli/completion.
COMPLETIONS = bash-completion/completions/apunn zsh/site-functions/_apunn \
    fish/vendor_completions.d/apunn.fish
DIST_FILES = $(wildcard .ci .clang-format .clang-tidy .gitignore Makefile README.md docs engine \
    kernels models pyproject.toml tests tools)

staged = $(call quoted,$(DESTDIR)$(1))
staged_in = $(foreach file,$(2),$(call staged,$(1)/$(file)))

# Installs the file $(1).in of this folder into the folder $(2), with these variables filled in.
TEMPLATE_NAMES = PREFIX LIBDIR INCLUDEDIR VERSION LIB_LIBS SHARED SONAME TO_HEADERS POINTER_BYTES
TO_HEADERS = $(shell realpath -ms --relative-to=$(call quoted,$(LIBDIR)) $(call quoted,$(INCLUDEDIR)))
POINTER_BYTES = $(shell echo __SIZEOF_POINTER__ | $(CC) $(CPPFLAGS) $(CFLAGS) -E -P -x c -)
install_template = sed $(foreach name,$(TEMPLATE_NAMES),$(call substitute,$(name),$($(name)))) \
    tools/dev/setup/$(1).in >$(call staged,$(2)/$(1)) && chmod 644 $(call staged,$(2)/$(1))

.PHONY: install install-strip install-lib uninstall dist demo

# Whatever installs a program or a library passes it to this afterwards.
finish_binary = $(if $(STRIPPED),$(STRIP) --strip-unneeded $(call staged,$(1)))
STRIPPED ?= $(filter install-strip,$(MAKECMDGOALS))

install-strip: install

install-lib: lib
	$(INSTALL) -d $(call staged,$(INCLUDEDIR)) $(call staged_in,$(LIBDIR),pkgconfig cmake/apunn)
	$(INSTALL) -m 644 $(HEADERS) $(call staged,$(INCLUDEDIR))
	$(INSTALL) -m 644 $(BUILD)/libapunn.a $(call staged,$(LIBDIR))
	$(INSTALL) -m 755 $(BUILD)/$(SHARED) $(call staged,$(LIBDIR))
	$(call finish_binary,$(LIBDIR)/libapunn.a)
	$(call finish_binary,$(LIBDIR)/$(SHARED))
	ln -sf $(SHARED) $(call staged,$(LIBDIR)/$(SONAME))
	ln -sf $(SONAME) $(call staged,$(LIBDIR)/libapunn.so)
	$(call install_template,apunn.pc,$(LIBDIR)/pkgconfig)
	$(foreach file,$(CMAKE_FILES),$(call install_template,$(file),$(LIBDIR)/cmake/apunn) &&) true
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || $(LDCONFIG) || true)

install: all install-lib
	$(INSTALL) -d $(call staged,$(BINDIR)) $(call staged,$(MANDIR)/man1) \
	    $(call staged_in,$(DATADIR)/apunn,models tools/fetch)
	$(INSTALL) -m 755 $(BUILD)/apunn $(call staged,$(BINDIR))
	$(call finish_binary,$(BINDIR)/apunn)
	$(foreach file,$(COMPLETIONS),$(INSTALL) -D -m 644 tools/cli/completion/$(notdir $(file)) \
	    $(call staged,$(DATADIR)/$(file)) &&) true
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
	    $(call staged_in,$(LIBDIR)/cmake/apunn,$(CMAKE_FILES)) $(call staged,$(GSTDIR)/libgstapunn.so) \
	    $(call staged_in,$(BINDIR),apunn apunn-fetch) $(call staged_in,$(DATADIR),$(COMPLETIONS)) \
	    $(call staged_in,$(MANDIR)/man1,$(notdir $(MAN_PAGES))) \
	    $(call staged_in,$(DATADIR)/apunn,$(FETCH_FILES))
	rmdir $(call staged_in,$(DATADIR)/apunn,tools/fetch tools models) \
	    $(call staged,$(DATADIR)/apunn) $(call staged,$(LIBDIR)/cmake/apunn) 2>/dev/null || true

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
