// SPDX-License-Identifier: MIT
// The keyboard's way into a function's details, and back to where it came from.

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Link, useView } from "../ui/view";

export const DETAILS_ID = "details";
export const GRAPH_ID = "graph";

export const focusOn = (id: string): void => document.getElementById(id)?.focus();

export const isTyping = ({ target }: Event): boolean =>
    target instanceof Element && target.matches("input, textarea, select");

/** It leads to the details even if they are open already, when the view does not change. */
export function DetailsLink({
    name,
    ...attributes
}: { name: string } & JSX.HTMLAttributes<HTMLAnchorElement>) {
    return <Link {...attributes} to={{ function: name }} onClickCapture={() => focusOn(DETAILS_ID)} />;
}

/**
 * Focuses the details when they open or change, closes them on Escape, and then gives the focus back.
 * `name` is empty while they are closed. Returns the handler of their focusin event.
 */
export function useDetailsFocus(name: string, body: { current: HTMLElement | null }) {
    const view = useView();
    const last = useRef<{ name: string; opener?: HTMLElement }>({ name }).current;

    useLayoutEffect(() => {
        if (name === last.name) return;
        last.name = name;
        if (name) {
            focusOn(DETAILS_ID);
        } else if (document.activeElement === document.body) {
            const opener = last.opener?.isConnected ? last.opener : undefined;
            (opener ?? body.current?.querySelector<HTMLElement>(`#${GRAPH_ID}, tbody a`))?.focus();
        }
    }, [name]);

    useLayoutEffect(() => {
        if (!name) return undefined;
        // Caught on the way down, so that the same key does not reset the zoom too. An open menu comes first.
        const closeOnEscape = (event: KeyboardEvent) => {
            if (event.key !== "Escape" || isTyping(event) || document.querySelector("[aria-expanded=true]"))
                return;
            event.stopPropagation();
            view.go({ function: undefined });
        };
        addEventListener("keydown", closeOnEscape, true);
        return () => removeEventListener("keydown", closeOnEscape, true);
    }, [name, view]);

    return ({ relatedTarget: from }: FocusEvent) => {
        if (from instanceof HTMLElement && body.current?.contains(from) && !from.closest(`#${DETAILS_ID}`))
            last.opener = from;
    };
}
