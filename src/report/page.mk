# The assembler reads these with .incbin, which the compiler's own dependency lists do not cover.
$(BUILD)/obj/src/report/flamegraph.o: $(wildcard src/report/page/*)
