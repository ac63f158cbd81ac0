# SPDX-License-Identifier: MIT
# `make test-wide [STAGES='builds threads']`: the oldest and newest PHP, thread-safe PHP, musl, FrankenPHP, and other
# kernels and processors.

.PHONY: test-wide
test-wide:
	$(call prepare,build wiki test matrix compile)
	$(Q)MATRIX_TESTS='$(MATRIX_TESTS)' $(PYTHON) tests/run_wide.py $(STAGES); status=$$?; $(HAND_BACK); exit $$status
