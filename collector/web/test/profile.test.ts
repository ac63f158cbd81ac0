// SPDX-License-Identifier: MIT
import assert from "node:assert/strict";
import { test } from "node:test";
import { checkVersion, totalNs } from "../src/model/profile";
import { profileOf, sample } from "./support";

test("each clock has its own total", () => {
    const profile = profileOf([sample("a", 10), sample("a;b", 5), sample("a;[blocked]", 200, 3)]);
    assert.deepEqual([totalNs(profile, "cpu"), totalNs(profile, "wall")], [15, 215]);
    assert.equal(totalNs(profileOf([]), "wall"), 0);
});

test("another version is refused by its number", () => {
    const profile = profileOf([]);
    assert.equal(checkVersion(profile), profile);
    assert.throws(() => checkVersion({ ...profile, version: 2 }), /version 1, not 2/);
});
