# SPDX-License-Identifier: MIT
"""Stacks against the oracle: debug_backtrace() at the same spot.

A program here is made of links. Each is one way for PHP to get from a caller to a callee: some declarations,
and the expression that sets them off. `@` stands for a serial number, and NEXT for the next link's
expression. The last link calls spot(), which prints its backtrace and burns CPU.
"""
import collections
import difflib
import json
import os
import random
import urllib.parse

import pytest

from support.engine import MODES, frame_name, profile_script
from support.matrix import require

Link = collections.namedtuple("Link", "declarations expression since", defaults=[(7, 3)])

LINKS = {
    "function": Link("function f@() {\n NEXT;\n }", "f@()"),
    "namespace": Link("} namespace Ns\\Sub { function f@() { \\g@(); }"
                      " class C@ { static function m() { f@(); } } } namespace {\n function g@() { NEXT; }",
                      "Ns\\Sub\\C@::m()"),
    "recursion": Link("function f@($n) {\n if ($n) f@($n - 1);\n else NEXT;\n }", "f@(3)"),
    "method": Link("class C@ { function m() { NEXT; } }", "(new C@)->m()"),
    "inherited": Link("class B@ { static function m() { NEXT; } } class C@ extends B@ {}", "C@::m()"),
    "trait": Link("trait T@ { function m() { NEXT; } } class C@ { use T@; }", "(new C@)->m()"),
    "trait alias": Link("trait T@ { function m() { NEXT; } } class C@ { use T@ { m as alias; } }",
                        "(new C@)->alias()", (8, 0)),  # before that, the function keeps the name m
    "anonymous class": Link("function f@() { return new class { function m() { NEXT; } }; }", "f@()->m()"),
    "enum": Link("enum E@ { case A; function m() { NEXT; } }", "E@::A->m()", (8, 1)),
    "closure": Link("function f@() { return function () { NEXT; }; }", "f@()()"),
    "bound closure": Link("class C@ { function m() { return function () { NEXT; }; } }",
                          "(new C@)->m()->call(new C@)"),
    "closure invoked": Link("function f@() { return function () { NEXT; }; }", "f@()->__invoke()"),
    "arrow function": Link("function f@() { return fn() => NEXT; }", "f@()()", (7, 4)),
    "fromCallable": Link("class C@ { function m() { NEXT; } }", "Closure::fromCallable([new C@, 'm'])()"),
    "first-class callable": Link("function f@() { NEXT; }", "f@(...)()", (8, 1)),
    "__construct": Link("class C@ { function __construct() { NEXT; } }", "new C@"),
    "__destruct": Link("class C@ { function __destruct() { NEXT; } }\n"
                       "function f@() { $object = new C@;\n $object = null;\n return cpu_us(); }", "f@()"),
    "__call": Link("class C@ { function __call($name, $arguments) { NEXT; } }", "(new C@)->missing()"),
    "__callStatic": Link("class C@ { static function __callStatic($name, $arguments) { NEXT; } }",
                         "C@::missing()"),
    "__get": Link("class C@ { function __get($name) { NEXT; } }", "(new C@)->missing"),
    "__get from a method": Link("class C@ { function __get($name) { NEXT; }\n"
                                " function m() { return $this->missing; } }", "(new C@)->m()"),
    "__invoke": Link("class C@ { function __invoke() { NEXT; } }", "(new C@)()"),
    "property hook": Link("class C@ { public $p { get { NEXT; return 1; } } }", "(new C@)->p", (8, 4)),
    "implode, frameless from 8.4": Link("class C@ { function __toString() { NEXT; return ''; } }",
                                        "implode(',', [new C@, 1])"),
    "array_map": Link("function f@() { NEXT; }", "array_map('f@', [1])"),
    "built-in calls built-in": Link("function f@() { NEXT; }", "array_map('call_user_func', ['f@'])"),
    "call_user_func": Link("function f@() { NEXT; }", "call_user_func('f@')"),
    "preg_replace_callback": Link("function f@() { NEXT; return ''; }",
                                  "preg_replace_callback('/a/', 'f@', 'a')"),
    "reflection": Link("class C@ { function m() { NEXT; } }",
                       "(new ReflectionMethod('C@', 'm'))->invoke(new C@)"),
    "error handler": Link("function h@() { restore_error_handler();\n NEXT; }\n"
                          "function f@() { set_error_handler('h@');\n trigger_error('x'); }", "f@()"),
    "autoloader": Link("function h@() { spl_autoload_unregister('h@');\n NEXT; }\n"
                       "function f@() { spl_autoload_register('h@');\n class_exists('X' . mt_rand()); }",
                       "f@()"),
    "finally": Link("function f@() { try { try { throw new Exception; }\n finally { NEXT; } }\n"
                    " catch (Exception $e) {} }", "f@()"),
    "eval": Link("function f@() { NEXT; }", "eval('f@();')"),
    "include": Link("function f@() { NEXT; }\n class C@ { function m() { include __DIR__ . '/call@.php'; } }",
                    "(new C@)->m()"),
    "foreach generator": Link("function g@() { yield 1;\n NEXT; }\n function f@() { foreach (g@() as $v); }",
                              "f@()"),
    "Generator::current": Link("function g@() { NEXT;\n yield 1; }", "g@()->current()"),
    "yield from": Link("function inner@() { yield 1;\n NEXT; }\n function mid@() { yield from inner@(); }\n"
                       "function outer@() { yield from mid@(); }\n"
                       "function f@() { foreach (outer@() as $v); }", "f@()"),
    "yield from, at once": Link("function g@($n) { if ($n) yield from g@($n - 1);\n else NEXT; }",
                                "iterator_to_array(g@(4))"),
    "yield from, shared": Link("function inner@() { yield 1; yield 2;\n NEXT; }\n"
                               "function a@($g) { yield from $g; }\n function b@($g) { yield from $g; }\n"
                               "function f@() { $a = a@($g = inner@()); $b = b@($g); $a->current();"
                               " $b->current(); $a->next();\n $b->next(); $b->next(); }", "f@()"),
    "Generator::throw": Link("function inner@() { try { yield 1; } catch (Exception $e) {\n NEXT; } }\n"
                             "function outer@() { yield from inner@(); }", "outer@()->throw(new Exception)"),
    "Fiber::start": Link("function f@() { NEXT; }", "(new Fiber('f@'))->start()", (8, 1)),
    "Fiber::resume": Link("function g@() { Fiber::suspend();\n NEXT; }\n"
                          "function f@() { $fiber = new Fiber('g@'); $fiber->start();\n $fiber->resume(); }",
                          "f@()", (8, 1)),
}

SPOT = """
function spot() {
    foreach (debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS) as $call)
        $calls[] = array_map('rawurlencode', array_diff_key($call, ['args' => 0]));
    echo json_encode($calls), "\\n";
    burn(1);
}
"""
ROUNDS = 3  # the tracing JIT compiles during the first
SEEDS = os.environ.get("FLASHLAMP_SEEDS", "1").split()


def write_library(lab, chains):
    """Declares every chain in one file. Returns its path, and the expression that starts each chain."""
    declarations, starts = [], []
    for chain in chains:
        expression = "spot()"
        for link in reversed(chain):
            serial = str(len(declarations))
            declarations.append(link.declarations.replace("@", serial).replace("NEXT", expression))
            expression = link.expression.replace("@", serial)
            if "include" in link.declarations:
                lab.write(f"call{serial}.php", f"<?php\n\nf{serial}();\n")
        starts.append(expression)
    return lab.write("library.php", "<?php namespace {" + SPOT + "\n".join(declarations) + "\n}"), starts


def oracle_stack(line):
    """(name, line) of each caller of spot(), root first. A closure's call is on the line that it starts."""
    calls = [{key: frame_name(urllib.parse.unquote_to_bytes(value)) for key, value in call.items()}
             for call in json.loads(line)]
    stack = []
    for callee, call in zip(calls, [*calls[1:], None]):
        if call is None and "file" not in callee:
            break
        if call is None or call["function"] in ("include", "require", "eval"):
            name = callee["file"]
        elif "{closure" in call["function"]:
            name = f"{{closure:{callee['file']}({callee['line']})}}"
        else:
            name = f"{call['class']}::{call['function']}" if "class" in call else call["function"]
        # A built-in has no line, though PHP lends this one its caller's.
        stack.append((name, 0 if name == "Closure::__invoke" else int(callee.get("line", 0))))
    return tuple(reversed(stack))


def assert_agrees_with_oracle(profile, printed):
    expected = set(map(oracle_stack, printed))
    sampled = {tuple((frame.name, frame.line) for frame in sample.frames[:sample.names.index("spot")])
               for sample in profile.select("burn")}
    for stack in sorted(expected - sampled)[:1]:
        nearest = max(sampled - expected, key=lambda other: len(set(other) & set(stack)), default=())
        pytest.fail("\n".join(difflib.unified_diff([*map(str, stack)], [*map(str, nearest)], "PHP", "ours")))
    assert sampled == expected
    assert expected


def check_chains(lab, php, chains, mode, preload=False):
    library, starts = write_library(lab, chains)
    text = "" if preload else f"require '{library}';"
    text += f"for ($round = 0; $round < {ROUNDS}; $round++) {{\n" + ";\n".join(starts) + ";\n}"
    ini = {"opcache.preload": library, "opcache.preload_user": "root"} if preload else {}
    profile, printed = profile_script(lab, php, text, mode, ini)
    assert len(printed) == ROUNDS * len(chains), printed[-3:]
    assert_agrees_with_oracle(profile, printed)


def links_of(php):
    return [link for link in LINKS.values() if link.since <= php.version]


@pytest.mark.parametrize("mode", MODES)
def test_every_kind_of_call(lab, php, mode):
    check_chains(lab, php, [[link] for link in links_of(php)], mode)


def test_preloaded_code(lab, php):
    require(php, (7, 4))
    check_chains(lab, php, [[link] for link in links_of(php)], "opcache", preload=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", MODES)
def test_random_chains(lab, php, mode, seed):
    dice, links = random.Random(f"{seed} {mode}"), links_of(php)
    chains = [dice.choices(links, k=dice.randint(2, 20)) for _ in range(50)]
    for chain in chains:
        # Before 8.4, PHP refuses to switch fibers under a destructor.
        if LINKS["__destruct"] in chain and php.version < (8, 4):
            chain[:] = [link for link in chain if "Fiber" not in link.declarations + link.expression]
    check_chains(lab, php, chains, mode)


def test_code_that_the_engine_calls_after_the_script(lab, php):
    profile, printed = profile_script(lab, php, SPOT + """
        class Survivor { function __destruct() { spot(); } }
        function at_shutdown() { spot(); }
        function on_exception() { spot(); }
        $survivor = new Survivor;
        register_shutdown_function('at_shutdown');
        set_exception_handler('on_exception');
        throw new Exception;""")
    assert len(printed) == 3
    assert_agrees_with_oracle(profile, printed)
