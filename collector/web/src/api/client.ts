// SPDX-License-Identifier: MIT
// The collector's answers as the state of a component.

import { createContext } from "preact";
import { useContext, useEffect, useLayoutEffect, useState } from "preact/hooks";
import { useView } from "../ui/view";
import { type Answer, get, isPassing } from "./http";
import { type Query, useViewQuery } from "./snapshot";
import type { Share, Status } from "./types";

export * from "./http";
export { usePin, useViewQuery } from "./snapshot";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15_000;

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

export interface Task<Result> {
    /** Never the answer to an earlier question. It stays through a reload, and through a failure that may pass. */
    answer?: Result;
    /** Why the last attempt failed. After a failure that may pass, attempts go on by themselves. */
    error?: Error;
    isLoading: boolean;
    reload(): void;
}

export type Loaded<Data> = Task<Answer<Data>>;

/** Runs `run`, which may make several queries, whenever `question` changes. */
export function useTask<Result>(
    question: string | undefined,
    run: (signal: AbortSignal) => Promise<Result>,
): Task<Result> {
    const [round, setRound] = useState(0);
    const [last, setLast] = useState<{ question?: string; round?: number; answer?: Result; error?: Error }>(
        {},
    );
    const reload = () => setRound((count) => count + 1);

    useLayoutEffect(() => {
        refreshes.addEventListener("refresh", reload);
        return () => refreshes.removeEventListener("refresh", reload);
    }, []);
    useLayoutEffect(() => {
        const controller = new AbortController();
        const { signal } = controller;
        let timer: number | undefined;

        const attempt = async (retryMs: number) => {
            try {
                const answer = await run(signal);
                if (!signal.aborted) setLast({ question, round, answer });
            } catch (thrown) {
                if (signal.aborted) return;
                const error = thrown as Error;
                setLast(({ answer }) => ({
                    question,
                    round,
                    error,
                    answer: isPassing(error) ? answer : undefined,
                }));
                if (isPassing(error))
                    timer = setTimeout(attempt, retryMs, Math.min(2 * retryMs, LONGEST_RETRY_MS));
            }
        };

        if (last.question !== question && last.question !== undefined) setLast({});
        if (question !== undefined) void attempt(FIRST_RETRY_MS);
        return () => {
            controller.abort();
            clearTimeout(timer);
        };
    }, [question, round]);

    const current = last.question === question ? last : {};
    return {
        answer: current.answer,
        error: current.error,
        isLoading: question !== undefined && current.round !== round,
        reload,
    };
}

/** `isAside` marks what helps to find a view but is no part of it, so that share links do not reveal it. */
export function useApi<Data>(query: string | undefined, { isAside = false } = {}): Loaded<Data> {
    useViewQuery(isAside ? undefined : query);
    return useTask(query, (signal) => get<Data>(query ?? "", signal));
}

/** For a query that depends on what usePin() changes: a share link makes it from the view as it was loaded. */
export function useViewApi<Data>(query: Query): Loaded<Data> {
    useViewQuery(query);
    return useApi(query(useView()), { isAside: true });
}

/** Calls `again` once `delayMs` after each load, for as long as there is a delay. It waits for any retries. */
export function usePolling(task: Task<unknown>, delayMs: number | undefined, again: () => void): void {
    const isBusy = task.isLoading || isPassing(task.error);

    useEffect(() => {
        if (isBusy || delayMs === undefined) return undefined;
        const timer = setTimeout(again, delayMs);
        return () => clearTimeout(timer);
    }, [isBusy, delayMs, task.answer, task.error]);
}
