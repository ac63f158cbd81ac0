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

/** "PATTERN" or "PATTERN = NAME". With a slash it matches from any folder of a file, else a name's start. */
function compile(text: string): Rule {
    const [glob, name] = text.split("=", 2).map((part) => part.trim());
    const isPath = glob.includes("/");
    const pattern = new RegExp(`${isPath ? "(?:^|/)" : "^"}(${globSource(glob.replace(/^[/\\]/, ""))})`);

    return ({ func, file }) => {
        const match = pattern.exec(isPath ? file : func.name);
        return match ? name || match[1].replace(/[/\\]$/, "") : undefined;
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
