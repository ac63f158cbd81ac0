// SPDX-License-Identifier: MIT
import assert from "node:assert/strict";
import { test } from "node:test";
import { prefixStripper, suggestPrefix } from "../src/model/prefixes";
import { examples, forSeeds } from "./support";

const FILES = ["index.php", "src/Kernel.php", "src/Cart.php", "vendor/a/b/c.php"];
const under = (folder: string) => new Set(FILES.map((file) => `${folder}/${file}`));

test("prefixes come off as in the programs", () => {
    for (const { why, prefixes, text, stripped } of examples.prefixes)
        assert.equal(prefixStripper(prefixes)(text), stripped, why);
});

test("any folder can be stripped by its own name", () =>
    forSeeds((below) => {
        const alphabet = "a-z[]!^*?\\.(){}$+|:é";
        const folder = Array.from({ length: 1 + below(8) }, () => alphabet[below(alphabet.length)]).join("");
        assert.equal(prefixStripper([`/${folder}`])(`/${folder}/a.php`), "a.php");
    }));

test("the suggested prefix makes two releases the same", () => {
    const sides = [under("/srv/releases/41"), under("/srv/releases/42")];
    assert.equal(suggestPrefix(sides[0], sides[1]), "/srv/releases/*/");
    for (const paths of sides) assert.deepEqual([...paths].map(prefixStripper(["/srv/releases/*/"])), FILES);
});

test("nothing is suggested for the same paths, or for one namesake among many", () => {
    const common = [...under("/srv/app"), ...under("/srv/lib")];
    assert.equal(suggestPrefix(new Set(common), new Set(common)), undefined);
    assert.equal(
        suggestPrefix(new Set([...common, "/x/a/f.php"]), new Set([...common, "/x/b/f.php"])),
        undefined,
    );
});
