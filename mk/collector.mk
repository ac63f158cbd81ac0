# SPDX-License-Identifier: MIT
# The collector's SQL migrations, as the rows of a C array of strings.

MIGRATIONS := $(sort $(wildcard schema/*.sql))

$(GEN)/migrations.inc: $(MIGRATIONS)
	$(call step,SQL,$@)
	$(Q)for file in $^; do sed -e '/^--/d' -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' $$file && echo , || exit; done > $@

GENERATED_HEADERS += $(GEN)/migrations.inc
$(BUILD)/obj/collector/store/db.o $(BUILD)/san/collector/store/db.o: $(GEN)/migrations.inc
