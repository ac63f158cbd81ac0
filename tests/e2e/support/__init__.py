# SPDX-License-Identifier: MIT
"""Real servers and Flashlamp's programs as objects, for the end-to-end tests, the benchmarks and the demo."""
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("FLASHLAMP_BUILD", "build")
