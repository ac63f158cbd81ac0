// SPDX-License-Identifier: MIT
// The whole view is a set of parameters that lives in the URL. No other state is worth keeping.

import { type ComponentChildren, type JSX, createContext } from "preact";
import { useContext, useEffect, useMemo, useState } from "preact/hooks";

/** An empty value or list removes its parameter. */
export type Changes = Record<string, string | number | string[] | undefined>;

/** Where in the URL the parameters are kept. */
export interface Address {
    read(): URLSearchParams;
    href(params: URLSearchParams): string;
}

export function paramsOf(changes: Changes, base?: URLSearchParams): URLSearchParams {
    const result = new URLSearchParams(base);
    for (const [key, value] of Object.entries(changes)) {
        result.delete(key);
        if (Array.isArray(value)) value.forEach((item) => result.append(key, item));
        else if (value !== undefined && value !== "") result.set(key, String(value));
    }
    return result;
}

export class View {
    readonly params: URLSearchParams;

    constructor(
        private readonly address: Address,
        private readonly onChange: () => void,
    ) {
        this.params = address.read();
    }

    get(key: string): string {
        return this.params.get(key) ?? "";
    }

    /** The parameter if it is one of `choices`, else the first of them. */
    choice<Choice extends string>(key: string, choices: readonly Choice[]): Choice {
        return choices.find((choice) => choice === this.get(key)) ?? choices[0];
    }

    /** The view that go() would lead to. */
    with(to: Changes | URLSearchParams): View {
        const params = to instanceof URLSearchParams ? to : paramsOf(to, this.params);
        return new View({ ...this.address, read: () => params }, this.onChange);
    }

    /** Whole parameters replace the view; changes amend it. */
    href(to: Changes | URLSearchParams): string {
        return this.address.href(to instanceof URLSearchParams ? to : paramsOf(to, this.address.read()));
    }

    go(to: Changes | URLSearchParams, { replace = false } = {}): void {
        const href = this.href(to);
        if (href === this.href({})) return;
        if (replace) history.replaceState(history.state, "", href);
        else history.pushState(null, "", href);
        this.onChange();
    }
}

const ViewContext = createContext<View | undefined>(undefined);

export function ViewProvider({ address, children }: { address: Address; children: ComponentChildren }) {
    const [href, setHref] = useState(location.href);
    const follow = () => setHref(location.href);
    const view = useMemo(() => new View(address, follow), [href]);

    useEffect(() => {
        addEventListener("popstate", follow);
        return () => removeEventListener("popstate", follow);
    }, []);
    return <ViewContext.Provider value={view}>{children}</ViewContext.Provider>;
}

export function useView(): View {
    const view = useContext(ViewContext);
    if (!view) throw new Error("useView() needs a ViewProvider");
    return view;
}

type LinkProps = { to: Changes | URLSearchParams } & JSX.HTMLAttributes<HTMLAnchorElement>;

/** A real link, so that it can be copied or opened in a new tab, which a plain click follows in place. */
export function Link({ to, ...attributes }: LinkProps) {
    const view = useView();
    const onClick = (event: MouseEvent) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
        event.preventDefault();
        view.go(to);
    };
    return <a {...attributes} href={view.href(to)} onClick={onClick} />;
}
