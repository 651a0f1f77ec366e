# The assembler reads these with .incbin, which the compiler's own dependency lists do not cover.
$(BUILD)/obj/src/report/page/flamegraph.o: $(wildcard $(addprefix src/report/page/*.,html css js))
