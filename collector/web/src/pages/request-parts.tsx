// SPDX-License-Identifier: MIT
// How a request is shown, in a list or by itself.

import "../../styles/requests.css";
import type { ComponentChildren } from "preact";
import { IS_SHARED } from "../api/client";
import type { RequestRecord } from "../api/types";
import { formatBytes, formatCount, formatMoment, formatNs } from "../ui/format";
import type { Column } from "../ui/table";
import { type Changes, Link, paramsOf, useView } from "../ui/view";
import { pageParams } from "./address";

interface Flag {
    /** The badge, if not the flag's own name. */
    name?: string;
    meaning: string;
    /** It changes how the figures or the graph must be read, so the request's page spells it out. */
    isCaveat?: boolean;
}

export const CAPPED =
    "The agent keeps only so many timelines of slow, failed and debug requests, and had reached that limit.";

const FLAGS: Record<string, Flag | undefined> = {
    debug: { meaning: "It carried the debug header." },
    slow: { meaning: "It passed the slow threshold." },
    failed: { meaning: "It ended in a 5xx." },
    killed: { meaning: "Its worker died midway, so the figures end there.", isCaveat: true },
    capped: {
        name: "no timeline",
        meaning: `It has no timeline. ${CAPPED} It was sampled at the usual rate, as any other request is.`,
        isCaveat: true,
    },
    coarsened: {
        meaning: "Its timeline was thinned to fit: nearby steps are merged, and the totals are exact.",
        isCaveat: true,
    },
    approximate: {
        meaning: "Its start was not seen, so it may have taken longer than is shown.",
        isCaveat: true,
    },
    cut_short: {
        name: "end not seen",
        meaning: "The agent stopped while it ran, so the figures end there and it took longer than is shown.",
        isCaveat: true,
    },
    resumed: {
        name: "agent started midway",
        meaning: "Its agent started, or restarted, while it was already running.",
        isCaveat: true,
    },
    incomplete: {
        name: "samples lost",
        meaning: "The agent fell behind and lost some of its samples, so its graph lacks time.",
        isCaveat: true,
    },
    forked: {
        meaning: "It is a process that a request forked, and it shares that request's ID.",
        isCaveat: true,
    },
    abandoned: {
        name: "part missing",
        meaning:
            "A part of it has not arrived, so its profile is partial. Its agent died, or that part was lost or has expired.",
        isCaveat: true,
    },
    cli: { meaning: "A command-line run." },
    running: {
        meaning: "It has not ended yet, or its end has not arrived. The figures are those so far.",
        isCaveat: true,
    },
};

export const PARTS = [
    { part: "cpu", title: "CPU", hint: "Running on a CPU" },
    { part: "blocked", title: "Blocked", hint: "Waiting for I/O, a lock or a sleep" },
    { part: "runnable", title: "Runnable", hint: "Waiting for a CPU" },
] as const;

export const UNKNOWN = {
    part: "unknown",
    title: "Unknown",
    hint: "Not observed: events were lost, or no agent was running",
} as const;

export type Times = Pick<RequestRecord, "duration_ns" | "cpu_ns" | "blocked_ns" | "runnable_ns">;

/** The part of the duration that is of no known kind. */
export const unknownNs = (times: Times): number =>
    Math.max(0, times.duration_ns - times.cpu_ns - times.blocked_ns - times.runnable_ns);

function flagsOf({ flags, final, abandoned }: RequestRecord & { abandoned?: boolean }): string[] {
    if (abandoned) return [...flags, "abandoned"];
    return final ? flags : [...flags, "running"];
}

/** What a reader must know about these requests, and of how many it is true. */
export function caveatsOf(requests: RequestRecord[]): { meaning: string; count: number }[] {
    return Object.entries(FLAGS).flatMap(([name, flag]) => {
        const count = requests.filter((request) => flagsOf(request).includes(name)).length;
        return flag?.isCaveat && count > 0 ? [{ meaning: flag.meaning, count }] : [];
    });
}

export function Flags({ request }: { request: RequestRecord }) {
    return (
        <>
            {flagsOf(request).map((flag) => (
                <span class="badge" data-flag={flag} title={FLAGS[flag]?.meaning}>
                    {FLAGS[flag]?.name ?? flag}
                </span>
            ))}
        </>
    );
}

/** A bar of the time by kind, full at `fullNs`. */
export function Split({ times, fullNs }: { times: Times; fullNs: number }) {
    const piece = (part: string, ns: number) => (
        <span class={part} style={{ width: `${(100 * ns) / (fullNs || 1)}%` }} />
    );
    return (
        <span class="split" aria-hidden>
            {PARTS.map(({ part }) => piece(part, times[`${part}_ns`]))}
            {piece(UNKNOWN.part, unknownNs(times))}
        </span>
    );
}

/** A path as a browser's address bar shows it. Escapes of ASCII and of invisible characters stay. */
function readable(path: string): string {
    return path.replace(/(%[89a-f][\da-f])+/gi, (escapes) => {
        try {
            return decodeURIComponent(escapes).replace(/[\p{C}\p{Z}]/gu, encodeURIComponent);
        } catch {
            return escapes;
        }
    });
}

export const titleOf = ({ labels, path, request_id }: RequestRecord): string =>
    [labels.method, readable(path) || labels.entry || request_id].filter(Boolean).join(" ");

export const memoryOf = (bytes: number): string => (bytes > 0 ? formatBytes(bytes) : "–");

export function HttpStatus({ status }: { status: number }) {
    return <span class={status >= 500 ? "worse" : undefined}>{status || "–"}</span>;
}

export type RequestKey = Pick<RequestRecord, "request_id" | "execution">;

export const pageOf = (requests: RequestKey[]): Changes => ({
    page: "request",
    request_id: [...new Set(requests.map((request) => request.request_id))],
    execution: requests.map((request) => request.execution),
});

/** An address must pass proxies, and nginx takes 8 KiB. A share link holds it four times, in 32 KiB. */
export const MAX_NAMED = 50;
const MAX_QUERY_BYTES = 6500;

export const fitInAddress = (requests: RequestKey[]): boolean =>
    requests.length <= MAX_NAMED && String(paramsOf(pageOf(requests))).length <= MAX_QUERY_BYTES;

export function RequestsLink({
    requests,
    ...rest
}: {
    requests: RequestKey[];
    class?: string;
    children: ComponentChildren;
}) {
    const to = pageParams(useView(), pageOf(requests));
    return IS_SHARED ? <span {...rest} /> : <Link to={to} {...rest} />;
}

export function requestColumns(requests: RequestRecord[]): Column<RequestRecord>[] {
    const longestNs = Math.max(...requests.map((request) => request.duration_ns));

    return [
        {
            title: "Started",
            sort: "start",
            class: "moment",
            cell: (request) => formatMoment(request.start_unix_ms / 1000),
        },
        {
            title: "Request",
            class: "name",
            cell: (request) => (
                <span class="row" title={`${titleOf(request)}\n${request.request_id}`}>
                    <RequestsLink class="request-link ellipsis" requests={[request]}>
                        {titleOf(request)}
                    </RequestsLink>
                    <Flags request={request} />
                    {unknownNs(request) > 0 && (
                        <span class="badge" data-flag={UNKNOWN.part} title={UNKNOWN.hint}>
                            {formatNs(unknownNs(request))} unknown
                        </span>
                    )}
                </span>
            ),
        },
        { title: "Host", class: "host", cell: (request) => request.labels.host },
        {
            title: "Status",
            sort: "status",
            class: "number narrow",
            cell: (request) => <HttpStatus status={request.status} />,
        },
        {
            title: "Duration",
            sort: "duration",
            class: "number time",
            cell: (request) => <b>{formatNs(request.duration_ns)}</b>,
        },
        { title: "", class: "bar", cell: (request) => <Split times={request} fullNs={longestNs} /> },
        ...PARTS.map(({ part, title, hint }) => ({
            title: <span class={`swatch ${part}`}>{title}</span>,
            hint,
            sort: part,
            class: `number time ${part}-time`,
            cell: (request: RequestRecord) => formatNs(request[`${part}_ns`]),
        })),
        {
            title: "Waits",
            sort: "waits",
            class: "number narrow",
            cell: (request) => formatCount(request.waits),
        },
        {
            title: "Memory",
            hint: "PHP's peak",
            sort: "memory",
            class: "number time",
            cell: (request) => memoryOf(request.peak_memory_bytes),
        },
    ];
}
