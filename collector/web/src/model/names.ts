// SPDX-License-Identifier: MIT
// What a frame's name says about it, and patterns over names and paths.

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

/** The source of a regular expression in which each * captures a part of one folder, namespace or class. */
export function globSource(glob: string): string {
    const part = glob.includes("/") ? "([^/]*)" : "([^\\\\:]*)";
    return glob.replace(/[.+?^${}()|[\]\\]/g, "\\$&").replace(/\*+/g, part);
}

/** Takes the first matching prefix off a path, or off the path inside a closure's name. */
export function prefixStripper(prefixes: string[]): (text: string) => string {
    const sources = prefixes.filter(Boolean).map(globSource);
    if (sources.length === 0) return (text) => text;
    const pattern = new RegExp(`^(\\{closure:)?(?:${sources.join("|")})/?`);
    return (text) => text.replace(pattern, "$1") || text;
}

/** Plain text, in any letter case, unless it is a valid /regular expression/. */
export function searchMatcher(search: string): (name: string) => boolean {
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

const MAX_PREFIX_FOLDERS = 12;

/** Each way to cut a path after a folder, with that folder as a wildcard. */
function cutsOf(path: string): [prefix: string, rest: string][] {
    const parts = path.split("/");
    return parts
        .slice(1, Math.min(parts.length - 1, MAX_PREFIX_FOLDERS))
        .map((_, i) => [`${parts.slice(0, i + 1).join("/")}/*/`, parts.slice(i + 2).join("/")]);
}

/** A prefix, with a wildcard for the release folder, that would make two sets of paths the same. */
export function suggestPrefix(paths: Set<string>, otherPaths: Set<string>): string | undefined {
    const cutsOfOwn = (own: Set<string>, others: Set<string>) =>
        [...own].filter((path) => !others.has(path)).flatMap(cutsOf);
    const otherCuts = new Set(cutsOfOwn(otherPaths, paths).map((cut) => cut.join("")));
    const votes = new Map<string, number>();
    for (const [prefix, rest] of cutsOfOwn(paths, otherPaths))
        if (otherCuts.has(prefix + rest)) votes.set(prefix, (votes.get(prefix) ?? 0) + 1);

    // A few files of one name in sibling folders are chance; a release moves a good part of them.
    const best = [...votes].sort((a, b) => b[1] - a[1]).at(0);
    return best && best[1] >= Math.min(paths.size, otherPaths.size) / 5 ? best[0] : undefined;
}
