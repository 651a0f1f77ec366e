# zlib is the reference for our inflater.
$(BUILD)/unit/symbol_inflate_test: -lz
$(BUILD)/inflate_fuzz: -lz

SYMBOL_SEEDS := $(BUILD)/fuzz/corpus/symbol-seeds
fuzz-elf fuzz-dwarf fuzz-inflate fuzz-demangle fuzz-perf_map: $(SYMBOL_SEEDS)

$(SYMBOL_SEEDS): tests/fuzz/symbol_seeds.py tests/fuzz/symbol_seed.cpp
	python3 $< $(@D)
	@touch $@
