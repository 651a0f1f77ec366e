# `make install`, `make uninstall` and `make dist`.
# The command looks for the agent in ../lib, so an installed tree can be moved as a whole.

PREFIX ?= /usr/local
INSTALL ?= install

# make's functions split at spaces, so a path goes through them with its spaces in disguise.
SPACE := $(subst ,, )
with_one_word = $(subst <space>,$(SPACE),$(call $(1),$(subst $(SPACE),<space>,$(2))))
# dash and zsh leave the ~ of PREFIX=~/.local alone.
tilde_of = $(filter ~%,$(firstword $(subst /, /,$(1))))
home_of = $(or $(wildcard $(1)),$(error cannot find the home directory $(1)))
expanded = $(if $(tilde_of),$(call home_of,$(tilde_of))$(patsubst $(tilde_of)%,%,$(1)),$(1))
absolute = $(if $(filter /%,$(firstword $(expanded))),$(expanded),$(abspath $(1)))

INSTALL_PREFIX = $(call with_one_word,absolute,$(PREFIX))
INSTALL_ROOT = $(call with_one_word,expanded,$(DESTDIR))$(INSTALL_PREFIX)
INSTALLED_FILES := bin/hookprof lib/libhookprof.so lib/pkgconfig/hookprof.pc include/hookprof.h \
    share/man/man1/hookprof.1

.PHONY: install uninstall dist

# install(1) replaces a file rather than rewriting it, so processes that map the old agent live on.
install: all
	for directory in $(sort $(dir $(INSTALLED_FILES))); do \
	    test -d "$(INSTALL_ROOT)/$$directory" || $(INSTALL) -d "$(INSTALL_ROOT)/$$directory" || exit; \
	done
	$(INSTALL) -m 755 $(BUILD)/hookprof "$(INSTALL_ROOT)/bin/hookprof"
	$(INSTALL) -m 644 $(BUILD)/libhookprof.so "$(INSTALL_ROOT)/lib/libhookprof.so"
	$(INSTALL) -m 644 include/hookprof.h "$(INSTALL_ROOT)/include/hookprof.h"
	{ printf 'prefix=%s\n' "$(INSTALL_PREFIX)" | sed 's/ /\\ /g'; \
	    sed 's/@VERSION@/$(VERSION)/' src/cli/hookprof.pc.in; } \
	    >"$(INSTALL_ROOT)/lib/pkgconfig/hookprof.pc"
	sed 's/@VERSION@/$(VERSION)/' docs/hookprof.1 >"$(INSTALL_ROOT)/share/man/man1/hookprof.1"
	chmod 644 "$(INSTALL_ROOT)/lib/pkgconfig/hookprof.pc" \
	    "$(INSTALL_ROOT)/share/man/man1/hookprof.1"

uninstall:
	for file in $(INSTALLED_FILES); do rm -f "$(INSTALL_ROOT)/$$file"; done

DIST_NAME := hookprof-$(VERSION)
DIST_TIME = $(or $(SOURCE_DATE_EPOCH),$(shell test -e .git && git log -1 --format=%ct), \
    $(shell stat -c %Y Makefile))
# In a checkout, what git tracks; in an unpacked tarball, all but what building and testing left.
LIST_DIST_FILES = if test -e .git; then git ls-files -z; else \
    find . \( -path './build*' -o -path './$(BUILD)' -o -name __pycache__ -o -name .pytest_cache \) \
        -prune -o ! -type d -printf '%P\0'; fi

# The same sources give the same bytes.
dist:
	@mkdir -p $(BUILD)
	$(LIST_DIST_FILES) >$(BUILD)/dist-files
	LC_ALL=C sort -z -o $(BUILD)/dist-files $(BUILD)/dist-files
	tar --create --file=$(BUILD)/$(DIST_NAME).tar --null --files-from=$(BUILD)/dist-files \
	    --transform='s,^,$(DIST_NAME)/,S' --format=gnu --mtime=@$(strip $(DIST_TIME)) \
	    --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX
	gzip -9nf $(BUILD)/$(DIST_NAME).tar
	@rm $(BUILD)/dist-files
	@echo $(BUILD)/$(DIST_NAME).tar.gz
