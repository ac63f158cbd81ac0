# SPDX-License-Identifier: MIT
"""Programs that export PHP's symbols and strings without being PHP, for the builds that cannot be had."""

# It needs no libc, so that it can be built for any class of ELF. It prints a line and then spins.
SOURCE = """
{globals}
char sapi_module[280] = {{1}};
const char build_id[] = "{build_id}", version[] = "X-Powered-By: PHP/{version}";
void _start(void) {{
#ifdef __x86_64__
    __asm__ volatile("syscall" : : "a"(1), "D"(1), "S"("ready\\n"), "d"(6) : "rcx", "r11", "memory");
#endif
    for (;;);
}}
"""
GLOBALS = "char executor_globals[1800], sapi_globals[552];"

# By name: what differs from PHP 8.2, and how the refusal must begin.
UNSUPPORTED = {
    "zts": ({"globals": "int executor_globals_id, sapi_globals_id;", "version": "7.3.33",
             "build_id": "API20180731,TS"}, "thread-safe (ZTS) build from before 7.4: unsupported"),
    "debug": ({"build_id": "API20220829,NTS,debug"}, "debug build: unsupported"),
    "past": ({"version": "7.2.34", "build_id": "API20170718,NTS"}, "unknown version"),
    "snapshot": ({"version": "8.3.0-dev"}, "unknown version"),
    "anonymous": ({"version": "", "build_id": ""}, "unknown version"),
    "shrunk": ({"globals": "char executor_globals[400], sapi_globals[552];"}, "modified build"),
    "narrow": ({"flags": ["-m32"]}, "32-bit build: unsupported"),
}


def imitate_php(lab, name, flags=(), linking=("-fPIE", "-pie", "-rdynamic", "-s"), **differences):
    text = SOURCE.format(**{"globals": GLOBALS, "build_id": "API20220829,NTS", "version": "8.2.99",
                            **differences})
    program = lab.dir / name
    lab.run(["cc", "-nostdlib", *linking, *flags, "-o", program, lab.write(f"{name}.c", text)])
    return program
