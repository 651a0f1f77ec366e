# `make test` runs every suite; tests/run installs what they need first. Each part runs alone too.

PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
PYTEST_FLAGS ?= -q -rs -n $(JOBS)
PORTS := glibc musl aarch64

PORT_CC_glibc := $(CC)
PORT_CC_musl := musl-gcc
PORT_CC_aarch64 := aarch64-linux-gnu-gcc
port_build = $(if $(filter glibc,$(1)),$(BUILD),$(BUILD)/$(1))
SUBMAKE = $(MAKE) --no-print-directory -s -j$(JOBS)

.PHONY: test unit-address unit-thread $(PORTS:%=port-%) $(PORTS:%=native-%)
test:
	$(SUBMAKE) unit
	$(SUBMAKE) unit-address
	$(SUBMAKE) unit-thread
	for port in $(PORTS); do $(SUBMAKE) native-$$port || exit; done

$(PORTS:%=port-%): port-%:
	$(SUBMAKE) CC=$(PORT_CC_$*) BUILD=$(call port_build,$*) all

$(PORTS:%=native-%): native-%: port-%
	@echo "Native tests on $*"
	MAKEFLAGS= $(PYTHON) -B -m pytest -p no:cacheprovider $(PYTEST_FLAGS) tests/native \
	    --port $* --build $(call port_build,$*)

unit-address:
	@echo "Unit tests under AddressSanitizer and UndefinedBehaviorSanitizer"
	CK_TIMEOUT_MULTIPLIER=5 $(SUBMAKE) BUILD=$(BUILD)/address unit \
	    CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

# The tables that threads share without a lock.
unit-thread:
	@echo "Unit tests under ThreadSanitizer"
	CK_TIMEOUT_MULTIPLIER=5 TSAN_OPTIONS=halt_on_error=1 $(SUBMAKE) BUILD=$(BUILD)/thread \
	    $(filter unit-concurrent_%,$(UNIT_NAMES:%=unit-%)) CFLAGS='-O1 -g -fsanitize=thread'
