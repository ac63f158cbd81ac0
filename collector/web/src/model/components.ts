// SPDX-License-Identifier: MIT
// Which part of an application a function belongs to.

import { globSource } from "./names";
import type { Definition } from "./stacks";

/** Composer, MediaWiki, WordPress and Drupal. */
export const DEFAULT_RULES = [
    "vendor/*/*/",
    "extensions*/*/",
    "skins/*/",
    "wp-content/*/*/",
    "modules/contrib/*/",
    "modules/custom/*/",
    "includes/libs/*/",
    "includes/*/",
];

type Rule = (definition: Definition) => string | undefined;

/**
 * "PATTERN" or, as in the agent's [components], "NAME = PATTERN". With a slash a pattern matches from any
 * folder of a file, else from the start of a name.
 */
function compile(text: string): Rule {
    const equals = text.indexOf("=");
    const name = text.slice(0, Math.max(equals, 0)).trim();
    const glob = text.slice(equals + 1).trim();
    const isPath = glob.includes("/");
    const pattern = new RegExp(`${isPath ? "(?:^|/)" : "^"}(${globSource(glob.replace(/^[/\\]/, ""))})`);

    return ({ func, file }) => {
        const match = pattern.exec(isPath ? file : func.name);
        if (!match) return undefined;
        return name ? name.replace("*", () => match[2] ?? "") : match[1].replace(/[/\\]$/, "");
    };
}

/** The first two parts of the namespace, else the folder. */
function fallback({ func, file }: Definition): string | undefined {
    const namespace = /^(?:[^\\/{:@]+\\){1,2}/.exec(func.name);
    if (namespace) return namespace[0].slice(0, -1);
    return file ? file.split("/").at(-2) || "." : undefined;
}

/** The first rule that matches decides. Built-ins and bracketed frames have none unless a rule names them. */
export function componentsOf(definitions: Definition[], ruleTexts: string[]): (string | undefined)[] {
    const rules = ruleTexts.filter((text) => text.trim()).map(compile);

    return definitions.map((definition) => {
        for (const rule of rules) {
            const name = rule(definition);
            if (name) return name;
        }
        return fallback(definition);
    });
}
