# SPDX-License-Identifier: MIT
"""Profiles a script under each way that PHP has of running it."""
import json

from .flashlamp import record_command
from .matrix import require
from .pprof import Profile

RATE_HZ = 4999
JIT = {"opcache.jit_buffer_size": "32M", "opcache.jit_hot_func": 1, "opcache.jit_hot_loop": 1}
MODES = {
    "plain": {},
    "opcache": {"opcache": True},
    "function-jit": {"opcache": True, "ini": {**JIT, "opcache.jit": "function"}},
    "tracing-jit": {"opcache": True, "ini": {**JIT, "opcache.jit": "tracing"}},
}

# One line, so that a script's own lines keep their numbers. burn() goes by CPU time, whatever the load.
PRELUDE = " ".join("""<?php
    function cpu_us() {
        $u = getrusage();
        return ($u['ru_utime.tv_sec'] + $u['ru_stime.tv_sec']) * 1000000
            + $u['ru_utime.tv_usec'] + $u['ru_stime.tv_usec'];
    }
    function spin($n) { for ($x = 0; $n > 0; $n--) { $x = ($x * 31 + $n) & 0xffff; } return $x; }
    function burn($ms) { for ($end = cpu_us() + $ms * 1000; cpu_us() < $end;) { spin(5000); } }
    """.split())

PROVE_MODE = """
    $status = opcache_get_status(false);
    $jit = $status['jit'] ?? ['on' => false];
    $compiled = $jit['on'] && $jit['buffer_free'] < $jit['buffer_size'];
    echo "\\n", json_encode([$status['opcache_enabled'], $compiled]);
"""


def profile_script(lab, php, text, mode="plain", ini=None, name="main.php", rate_hz=RATE_HZ):
    """Returns the profile and what the script printed. The script is PRELUDE and then `text`."""
    is_jit = mode.endswith("jit")
    require(php, (8, 0) if is_jit else ())
    script = lab.write(name, PRELUDE + text + ("" if mode == "plain" else PROVE_MODE))
    settings = {**MODES[mode], "ini": {**MODES[mode].get("ini", {}), **(ini or {})}}
    process, output = record_command(lab, php.command(script, **settings), "-r", rate_hz)

    lines = process.stdout.splitlines()
    if mode != "plain":
        proof = json.dumps([True, is_jit], separators=(",", ":"))
        assert proof in lines, f"PHP did not run in the mode {mode}: {process.stdout[-1000:]}"
        lines.remove(proof)
    return Profile(output), [line for line in lines if line]


def escaped(raw):
    """Bytes as Flashlamp shows them: what is not text becomes U+FFFD and two hex digits."""
    def escape(character):
        return "".join(f"\ufffd{byte:02X}" for byte in character.encode(errors="surrogateescape"))

    return "".join(escape(c) if c < " " or "\x7f" <= c <= "\x9f" or "\udc80" <= c <= "\udcff" or c == "\ufffd"
                   else c for c in raw.decode(errors="surrogateescape"))


def frame_name(raw):
    """As in Excimer, a space or a NUL becomes an underscore."""
    return escaped(raw.replace(b" ", b"_").replace(b"\0", b"_"))


def split(profile, *functions):
    """Each function's percentage of their sum."""
    totals = [profile.total(function) for function in functions]
    assert sum(totals), f"no sample has any of {functions}, only {profile.functions()}"
    return [100 * total / sum(totals) for total in totals]
