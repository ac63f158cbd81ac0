# SPDX-License-Identifier: MIT
# Past releases' programs, built from git's history for tests/e2e/test_compatibility.py.

RELEASES := 0.1.0
RELEASE_COMMIT_0.1.0 := cae8f3c0cfa25a6c269ef945ee61bdb906618041

.PHONY: releases
releases: $(RELEASES:%=$(BUILD)/releases/%/flashlamp)
test-programs: releases

# Only the programs are kept, so no other rule meets the release's sources or dependency files. A checkout that
# lacks the commit gets none, and the tests say that they are skipped.
$(BUILD)/releases/%/flashlamp:
	$(call step,RELEASE,$*)
	+$(Q)set -e; git cat-file -e $(RELEASE_COMMIT_$*) 2>/dev/null || \
		{ echo "git's history has no release $*, so the tests against it will be skipped"; exit 0; }; \
	tree=$$(mktemp -d); trap 'rm -rf "$$tree"' EXIT; \
	git archive --output="$$tree/sources.tar" $(RELEASE_COMMIT_$*); \
	tar -xf "$$tree/sources.tar" -C "$$tree"; \
	$(MAKE) --silent -C "$$tree" BUILD=build all >/dev/null; \
	cp "$$tree/build/flashlamp-collector" "$$tree/build/flashlamp" $(@D)
