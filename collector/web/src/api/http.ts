// SPDX-License-Identifier: MIT
// One exchange with the collector. URLs are relative to <base>, which it sets to its prefix or to a share link.

import { type Changes, paramsOf } from "../ui/view";

export const IS_SHARED = /\/share\/[^/]{16,}\/$/.test(document.baseURI);

/** An answer may take any time to arrive, as long as it is never silent for this long. */
const SILENCE_SECONDS = 30;

/** No answer, or a proxy's word that it got none, or a collector that is too busy. */
const PASSING_STATUSES = [0, 502, 503, 504];

export class ApiError extends Error {
    /** `status` is 0 if the collector gave no answer. */
    constructor(
        readonly status: number,
        message: string,
    ) {
        super(message);
    }
}

export const statusOf = (error: Error | undefined): number | undefined =>
    error instanceof ApiError ? error.status : undefined;

/** Whether the same query may well succeed a little later. */
export const isPassing = (error: Error | undefined): boolean =>
    PASSING_STATUSES.includes(statusOf(error) ?? -1);

export const queryOf = (route: string, params: Changes = {}): string =>
    `api/v1/${route}?${paramsOf(params)}`.replace(/\?$/, "");

export const absolute = (path: string): string => new URL(path, document.baseURI).href;

export interface Answer<Data> {
    data: Data;
    /** The number in the header Flashlamp-`name`; 0 if there is none. */
    header(name: string): number;
    headers: Headers;
}

async function exchange(query: string, options: RequestInit): Promise<[Response, body: string]> {
    const controller = new AbortController();
    let timer: number | undefined;
    const keepWaiting = () => {
        clearTimeout(timer);
        timer = setTimeout(() => controller.abort(), SILENCE_SECONDS * 1000);
    };

    options.signal?.addEventListener("abort", () => controller.abort());
    keepWaiting();
    try {
        options.signal?.throwIfAborted();
        const response = await fetch(query, { ...options, signal: controller.signal });
        const progress = new TransformStream({
            transform(chunk, output) {
                keepWaiting();
                output.enqueue(chunk);
            },
        });
        return [response, await new Response(response.body?.pipeThrough(progress)).text()];
    } catch {
        throw new ApiError(
            0,
            controller.signal.aborted
                ? `The collector sent nothing for ${SILENCE_SECONDS} seconds. It may be overloaded or stuck.`
                : "The collector may be restarting, or your session at a proxy in front of it may have ended.",
        );
    } finally {
        clearTimeout(timer);
    }
}

async function call<Data>(query: string, options: RequestInit): Promise<Answer<Data>> {
    const [{ ok, status, headers }, body] = await exchange(query, options);
    const hasType = (type: string) => headers.get("Content-Type")?.startsWith(type);

    // A proxy's own page is HTML, and of no use as text. One that asks people to sign in even comes as 200.
    if (!ok && hasType("text/plain")) throw new ApiError(status, body.trim());
    if (!ok)
        throw new ApiError(
            status === 404 ? 0 : status,
            `A proxy in front of the collector answered with HTTP status ${status}.`,
        );
    if (status !== 204 && !hasType("application/json"))
        throw new ApiError(0, "Something else answered for the collector, such as a proxy's sign-in page.");
    return {
        data: status === 204 ? undefined : JSON.parse(body),
        header: (name) => Number(headers.get(`Flashlamp-${name}`)),
        headers,
    };
}

export const get = <Data>(query: string, signal?: AbortSignal): Promise<Answer<Data>> =>
    call(query, { signal });

export async function send<Data>(method: "POST" | "DELETE", route: string, body: object = {}): Promise<Data> {
    const content = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    return (await call<Data>(queryOf(route), { method, ...(method === "POST" && content) })).data;
}
