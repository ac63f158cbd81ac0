# SPDX-License-Identifier: MIT

VERSION := 0.1.0
BUILD ?= build

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# One short line per step, or the commands themselves with V=1.
Q := $(if $(V),,@)
step = @$(if $(V),:,printf '  %-7s %s\n' '$(1)' '$(2)'); mkdir -p $(@D)

include mk/build.mk
include $(filter-out mk/build.mk,$(sort $(wildcard mk/*.mk)))

.PHONY: clean
clean:
	rm -rf $(BUILD)
