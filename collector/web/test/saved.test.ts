// SPDX-License-Identifier: MIT
import assert from "node:assert/strict";
import { test } from "node:test";
import { embeddedJson, viewerParams } from "../src/model/saved";
import { profileOf, sample } from "./support";

test("a file keeps the viewer's parameters, and none of the page's", () => {
    const viewer = "direction=reversed&zoom=2-abc&search=a+b&strip=x&strip=y";
    const params = new URLSearchParams(`page=compare&label.host=web1&${viewer}&base.from=-60`);
    assert.equal(String(viewerParams(params)), viewer);
});

test("no text can end the element that holds the profiles", () => {
    const text = "</script><!--\\<";
    const profiles = [
        { ...profileOf([sample(text, 1)]), about: { requests: 1, selection: [text], caveats: [text] } },
    ];
    assert.ok(!embeddedJson(profiles).includes("<"));
    assert.deepEqual(JSON.parse(embeddedJson(profiles)), profiles);
});
