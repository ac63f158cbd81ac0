# SPDX-License-Identifier: MIT
# `sudo make run [LISTEN=127.0.0.1:8740] [ARGS='AGENT-OPTION...']` and `sudo make demo [LISTEN=...]`.

.PHONY: run demo
run:
	$(call prepare,build)
	$(Q)scripts/run $(ARGS)

demo:
	$(call prepare,build wiki)
	$(Q)$(HARNESS) tests/demo.py
