// SPDX-License-Identifier: MIT
// What is on the screen, put so that it means the same later: "the last hour" moves on, and a share link must not.

import { useLayoutEffect, useRef } from "preact/hooks";
import type { Changes, View } from "../ui/view";

/** How a part of the page makes its query from a view. */
export type Query = (view: View) => string | undefined;

/** Undefined until the answer that it comes from has arrived. */
type Pin = Changes | undefined;

const queries = new Set<{ current: Query }>();
const pins = new Set<{ current: Pin }>();

/** Keeps the latest `value` in `set` for as long as the caller is on the screen. */
export function useMembership<Value>(set: Set<{ current: Value }>, value: Value): void {
    const member = useRef(value);
    member.current = value;
    useLayoutEffect(() => {
        set.add(member);
        return () => void set.delete(member);
    }, []);
}

/** Lets a share link of this view make the query. */
export const useViewQuery = (query: Query | string | undefined): void =>
    useMembership(queries, typeof query === "function" ? query : () => query);

/** Gives the changes to the view that hold it to what has been loaded. */
export const usePin = (pin: Pin): void => useMembership(pins, pin);

/** The view as it was loaded and the queries that it makes, or undefined if it has not loaded. */
export function snapshotOf(view: View): { view: View; queries: string[] } | undefined {
    if ([...pins].some((pin) => !pin.current)) return undefined;
    const pinned = view.with(Object.assign({}, ...[...pins].map((pin) => pin.current)));
    return {
        view: pinned,
        queries: [...new Set([...queries].flatMap((query) => query.current(pinned) ?? []))],
    };
}
