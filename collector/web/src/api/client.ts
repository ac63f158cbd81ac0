// SPDX-License-Identifier: MIT
// Talking to the collector. URLs are relative to <base>, which it sets to its prefix or to a share link.

import { createContext } from "preact";
import { useContext, useEffect, useLayoutEffect, useState } from "preact/hooks";
import { type Changes, paramsOf } from "../ui/view";
import type { Share, Status } from "./types";

export const IS_SHARED = /\/share\/[^/]{16,}\/$/.test(document.baseURI);

export class ApiError extends Error {
    /** `status` is 0 if there was no answer. */
    constructor(
        readonly status: number,
        message: string,
    ) {
        super(message);
    }
}

export const queryOf = (route: string, params: Changes = {}): string =>
    `api/v1/${route}?${paramsOf(params)}`.replace(/\?$/, "");

export const absolute = (path: string): string => new URL(path, document.baseURI).href;

async function call(query: string, options: RequestInit): Promise<Response> {
    const response = await fetch(query, options).catch(() => {
        throw new ApiError(
            0,
            "It may be restarting, or your session at a proxy in front of it may have ended.",
        );
    });
    if (response.ok) return response;

    // A proxy's own error page is HTML, and of no use as text.
    const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
    throw new ApiError(
        response.status,
        isOurs ? (await response.text()).trim() : `HTTP status ${response.status}`,
    );
}

export function send(method: "POST" | "DELETE", route: string, body: object = {}): Promise<Response> {
    const content = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    return call(queryOf(route), { method, ...(method === "POST" && content) });
}

export interface Session {
    /** Whoever holds a share link gets `share`, and everyone else `status`. */
    status?: Status;
    share?: Share;
    /** The collector's clock, in Unix seconds. */
    now(): number;
}

export const SessionContext = createContext<Session>({ now: () => Date.now() / 1000 });
export const useSession = (): Session => useContext(SessionContext);

const refreshes = new EventTarget();

/** Asks again for everything that is on the screen. */
export const refresh = (): boolean => refreshes.dispatchEvent(new Event("refresh"));

const viewQueries = new Map<object, string>();

/** What a share link of the current view must be able to ask. */
export const queriesOfView = (): string[] => [...new Set(viewQueries.values())];

export function useViewQuery(query: string | undefined): void {
    useLayoutEffect(() => {
        const owner = {};
        if (query) viewQueries.set(owner, query);
        return () => void viewQueries.delete(owner);
    }, [query]);
}

export interface Answer<Data> {
    query: string;
    data: Data;
    header(name: string): number;
}

export interface Loaded<Data> {
    /** The previous answer stays while the next one loads. */
    answer?: Answer<Data>;
    error?: Error;
    isLoading: boolean;
    reload(): void;
}

/** `isAside` marks what helps to find a view but is no part of it, so that share links do not reveal it. */
export function useApi<Data>(query: string | undefined, { isAside = false } = {}): Loaded<Data> {
    const [attempt, setAttempt] = useState(0);
    const [result, setResult] = useState<{ key?: string; answer?: Answer<Data>; error?: Error }>({});
    const key = `${attempt} ${query}`;
    const reload = () => setAttempt((count) => count + 1);

    useViewQuery(isAside ? undefined : query);
    useEffect(() => {
        refreshes.addEventListener("refresh", reload);
        return () => refreshes.removeEventListener("refresh", reload);
    }, []);
    useLayoutEffect(() => {
        if (!query) return undefined;
        const controller = new AbortController();
        const load = async (): Promise<Answer<Data>> => {
            const response = await call(query, { signal: controller.signal });
            const header = (name: string) => Number(response.headers.get(`Flashlamp-${name}`));
            return { query, data: await response.json(), header };
        };
        load()
            .then(
                (answer) => ({ answer }),
                (error: Error) => ({ error }),
            )
            .then((outcome) => controller.signal.aborted || setResult({ key, ...outcome }));
        return () => controller.abort();
    }, [key]);

    return {
        answer: result.answer,
        error: result.error,
        isLoading: query !== undefined && result.key !== key,
        reload,
    };
}

/** Calls `again` once `delayMs` after each load, for as long as there is a delay. */
export function usePolling(
    { isLoading }: Loaded<unknown>,
    delayMs: number | undefined,
    again: () => void,
): void {
    useEffect(() => {
        if (isLoading || delayMs === undefined) return undefined;
        const timer = setTimeout(again, delayMs);
        return () => clearTimeout(timer);
    }, [isLoading, delayMs]);
}

export const statusOf = (error: Error | undefined): number | undefined =>
    error instanceof ApiError ? error.status : undefined;
