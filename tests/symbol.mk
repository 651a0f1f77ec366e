# zlib is the reference for our inflater.
$(BUILD)/unit/symbol_inflate_test: -lz
