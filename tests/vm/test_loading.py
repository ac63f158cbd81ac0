# SPDX-License-Identifier: MIT
"""The least that must hold on every kernel and processor. Nothing here depends on how fast the guest is."""
import os

from support import bpf
from support.flashlamp import WHOLE_HOST, Record
from support.php import Fpm
from support.scripts import script

VERIFIER_LIMIT = 1_000_000


def test_every_program_passes_the_verifier_with_room_to_spare(lab, capsys):
    record = Record(lab, "--clock", "wall", pid=WHOLE_HOST)
    programs = bpf.programs(record.process.pid)
    counts = {name: int(fields["verified_insns"]) for name, fields in programs.items()}
    with capsys.disabled():
        print(f"\nVerified instructions on {os.uname().release}:",
              ", ".join(f"{name} {count}" for name, count in counts.items()))
    assert {"on_tick", "on_switch"} <= set(counts)
    assert max(counts.values()) < VERIFIER_LIMIT / 4


def test_a_request_is_profiled(lab):
    page = script(lab, "page.php", """
        function work() { burn(500); }
        function nap() { usleep(500000); }
        work();
        nap();""")
    fpm = Fpm(lab, opcache=True, pool={"user": "www-data"}, ini={"max_execution_time": 600})
    record = Record(lab, "--clock", "wall", pid=WHOLE_HOST)
    assert fpm.request(page, headers={"X-Request-Id": "one"}).status == 200

    profile = record.profile()
    stacks = profile.stacks(request_id="one")
    assert {(str(page), "work", "burn"), (str(page), "nap", "usleep", "[blocked]")} <= set(stacks)
    assert {sample.frames[0].line for sample in profile.select("burn")} == {4}
    assert profile.label_values("entry") == {"page.php"}
