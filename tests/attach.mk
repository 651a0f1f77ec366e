# The attach tests that are too long for CI.

ATTACH_TESTS ?= $(wildcard tests/native/attach/test_*.py)

.PHONY: attach-soak attach-aarch64

# 1,000 attaches over four programs, with their hold times, and then the command killed at each of
# its steps. For musl, add CC=musl-gcc BUILD=build/musl.
attach-soak: all
	HOOKPROF_TEST_SOAK=1 $(PYTHON) -B -m pytest -p no:cacheprovider -qs --build=$(BUILD) \
	    --port=$(if $(findstring musl,$(CC)),musl,glibc) \
	    tests/native/attach/test_attach.py -k 'attach_after_attach or killed_at_any_moment'

# On an aarch64 kernel, since qemu-user has no ptrace.
attach-aarch64:
	$(MAKE) CC=aarch64-linux-gnu-gcc BUILD=$(BUILD)/aarch64
	tests/guest/aarch64.sh $(BUILD)/aarch64 $(ATTACH_TESTS)
