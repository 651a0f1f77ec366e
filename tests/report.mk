REPORT_SEEDS := $(BUILD)/fuzz/corpus/report-seeds
fuzz-load fuzz-saved_body: $(REPORT_SEEDS)

$(REPORT_SEEDS): tests/fuzz/report_seeds.py tests/native/recordings.py
	python3 $< $(@D)
	@touch $@
