// SPDX-License-Identifier: MIT
import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULT_RULES, compileRule, componentsOf, faultOf } from "../src/model/components";
import { type Frame, examples, sample, stacksOf } from "./support";

const components = (frames: Frame[], rules: string[]) =>
    componentsOf(stacksOf([sample(frames, 1)]).definitions, rules);

test("rules name the same components as in the agent", () => {
    for (const { why, rule, function: name, file, component } of examples.components) {
        assert.equal(faultOf(rule.join(" = ")), undefined, why);
        assert.equal(compileRule(rule.join(" = "))(name, file) ?? null, component, why);
    }
});

test("what the agent refuses is explained and left out", () => {
    for (const rule of examples.refused_rules.map((parts) => parts.join(" = "))) {
        assert.ok(faultOf(rule), rule);
        assert.deepEqual(components([{ name: "f", file: "/b/b/b/b/b/b/b/b/b/c/d.php" }], [rule]), ["c"]);
    }
});

test("a pattern alone starts at a folder, and is named by what it matched", () => {
    assert.equal(compileRule("includes/*/")("f", "/w/includes/api/a.php"), "includes/api");
    assert.equal(compileRule("includes/*/")("f", "includes/api/a.php"), "includes/api");
    assert.equal(compileRule("includes/*/")("f", "/w/wp-includes/blocks/a.php"), undefined);
    assert.equal(compileRule("\\App\\*\\")("App\\Http\\Kernel::run", "/a.php"), "App\\Http");
});

test("the default rules know the common layouts, and the first that matches wins", () => {
    const expected = {
        "/app/vendor/twig/twig/src/Template.php": "vendor/twig/twig",
        "/w/extensions/Cite/includes/parser/a.php": "extensions/Cite",
        "/w/extensions-core/Cite/a.php": "extensions-core/Cite",
        "/w/includes/libs/rdbms/a.php": "includes/libs/rdbms",
        "/wp/wp-content/plugins/akismet/a.php": "wp-content/plugins/akismet",
        "/d/web/modules/contrib/token/a.php": "modules/contrib/token",
    };
    const frames = Object.keys(expected).map((file) => ({ name: "f", file }));
    assert.deepEqual(components(frames, DEFAULT_RULES), Object.values(expected));
});

test("without a rule it is the namespace or the folder, and a built-in has none", () => {
    const frames = [
        { name: "A\\B\\C\\D::f", file: "/x/a.php" },
        { name: "{closure:/x/a\\b.php(1)}", file: "/x/a\\b.php" },
        { name: "f", file: "a.php" },
        { name: "Random\\Randomizer::getInt" },
        { name: "[blocked]" },
    ];
    assert.deepEqual(components(frames, []), ["A\\B", "x", ".", undefined, undefined]);
});

test("where no frame has a file, namespaces still count", () => {
    assert.deepEqual(components([{ name: "App\\Kernel::run" }, { name: "strlen" }], []), ["App", undefined]);
});
