// SPDX-License-Identifier: MIT
import type { Stacks } from "./stacks";

/** Folded lines with weights in units of 1,000: microseconds, or samples if the profile has only counts. */
export function foldedText(stacks: Stacks): string {
    const names = stacks.functions.map((func) => func.name.replace(/[ ;]/g, "_"));
    const weights = new Map<string, number>();

    for (let stack = 0; stack < stacks.nCurrent; stack++) {
        const frames = stacks.frameFunction.subarray(stacks.starts[stack], stacks.starts[stack + 1]);
        const line = Array.from(frames, (id) => names[id]).join(";") || "[unknown]";
        weights.set(line, (weights.get(line) ?? 0) + stacks.weights[stack]);
    }
    return Array.from(weights, ([line, ns]) => `${line} ${Math.round(ns / 1000)}\n`).join("");
}
