# SPDX-License-Identifier: MIT
# `make test`: every check that runs on Debian 12's packages alone. `make test-vm`: those that need a host of
# their own.

.PHONY: test test-programs
test:
	$(Q)scripts/install-packages build lint wiki test
	$(Q)$(PYTHON) tests/run.py $(STAGES); status=$$?; $(HAND_BACK); exit $$status

test-programs: all $(UNIT_TESTS) $(FUZZ_PROGRAMS)

FLASHLAMP_GUEST ?= $(BUILD)/guest
export FLASHLAMP_GUEST

.PHONY: guest-image
guest-image: $(FLASHLAMP_GUEST)/root.img

$(FLASHLAMP_GUEST)/root.img:
	$(call step,GUEST,$@)
	$(Q)scripts/install-packages vm
	$(Q)scripts/guest-image $(@D)

GUEST_PYTEST := python3 -m pytest -v --tb=short --timeout=1200

.PHONY: test-vm
test-vm: guest-image deb
	$(Q)scripts/guest --systemd $(GUEST_PYTEST) tests/vm/test_service.py; status=$$?; \
		scripts/guest --copy scripts $(GUEST_PYTEST) tests/vm/test_kernel.py && exit $$status
