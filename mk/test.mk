# SPDX-License-Identifier: MIT
# `make test`: every check that runs on Debian 12's packages alone. `make test-vm`: those that need a host of
# their own.

.PHONY: test test-programs
test:
	$(Q)scripts/install-packages build lint wiki test
	$(Q)$(PYTHON) tests/run.py $(STAGES)

test-programs: all $(UNIT_TESTS) $(FUZZ_PROGRAMS)

FLASHLAMP_GUEST ?= $(BUILD)/guest
export FLASHLAMP_GUEST

.PHONY: guest-image
guest-image: $(FLASHLAMP_GUEST)/root.img

$(FLASHLAMP_GUEST)/root.img:
	$(call step,GUEST,$@)
	$(Q)scripts/install-packages vm
	$(Q)scripts/guest-image $(@D)
