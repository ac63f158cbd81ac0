// SPDX-License-Identifier: MIT
// What a frame's name says about it, and searching by it.

export type Kind = "php" | "builtin" | "blocked" | "runnable" | "marker";

export function kindOf(name: string, file: string): Kind {
    if (name === "[blocked]") return "blocked";
    if (name === "[runnable]") return "runnable";
    if (name.startsWith("[")) return "marker";
    return file ? "php" : "builtin";
}

export const isWait = (kind: Kind): boolean => kind === "blocked" || kind === "runnable";

/** Without the namespace or the folders, which would fill a narrow frame before the name began. */
export function shortName(name: string): string {
    const lastPart = name.slice(Math.max(name.lastIndexOf("\\"), name.lastIndexOf("/")) + 1) || name;
    return name.startsWith("{closure:") && lastPart !== name ? `{closure:${lastPart}` : lastPart;
}

/** FNV-1a. Links hold these hashes, so it must not change. */
export function hashText(text: string): number {
    let hash = 0x811c9dc5;
    for (let i = 0; i < text.length; i++) hash = hashStep(hash, text.charCodeAt(i));
    return hash;
}

export const hashStep = (hash: number, value: number): number => Math.imul(hash ^ value, 0x01000193) >>> 0;

/** A search for this name and no other. */
export const exactSearch = (name: string): string => `"${name}"`;

/** Any part of a name in any letter case, unless it is a "whole name" or a valid /regular expression/. */
export function searchMatcher(search: string): (name: string) => boolean {
    if (/^".+"$/s.test(search)) {
        const whole = search.slice(1, -1);
        return (name) => name === whole;
    }
    if (/^\/.+\/$/.test(search)) {
        try {
            const pattern = new RegExp(search.slice(1, -1), "i");
            return (name) => pattern.test(name);
        } catch {
            // Half typed, most likely.
        }
    }
    const needle = search.toLowerCase();
    return (name) => name.toLowerCase().includes(needle);
}
