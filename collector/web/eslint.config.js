// SPDX-License-Identifier: MIT
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML|dangerouslySetInnerHTML|srcdoc)$/";

export default [
    js.configs.recommended,
    ...typescript.configs.strict,
    { files: ["**/*.js"], languageOptions: { globals: globals.node } },
    {
        rules: {
            eqeqeq: "error",
            "no-restricted-syntax": [
                "error",
                {
                    selector: `Identifier[name=${MARKUP}], JSXIdentifier[name=${MARKUP}]`,
                    message: "Names and URLs come from strangers: they stay text.",
                },
            ],
        },
    },
];
