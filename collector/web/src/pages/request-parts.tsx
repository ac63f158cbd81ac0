// SPDX-License-Identifier: MIT
// How a request is shown, in a list or by itself.

import type { ComponentChildren } from "preact";
import { IS_SHARED } from "../api/client";
import type { RequestRecord } from "../api/types";
import { formatBytes, formatCount, formatMoment, formatNs } from "../ui/format";
import type { Column } from "../ui/table";
import { Link, useView } from "../ui/view";
import { pageParams } from "./address";

const FLAGS: Record<string, string | undefined> = {
    debug: "It carried the debug header, so it was sampled at the fast rate.",
    slow: "It passed the slow threshold.",
    failed: "It ended in a 5xx.",
    killed: "Its worker died midway.",
    capped: "It deserved a timeline, but too many others did.",
    coarsened: "Its timeline was thinned to fit.",
    approximate: "Its start was inferred, so its duration is a lower bound.",
    cut_short: "It was still running when the agent stopped.",
    cli: "A command-line run.",
    running: "It has not ended yet, or its end has not arrived.",
};

export const PARTS = [
    { part: "cpu", title: "CPU", hint: "Running on a CPU" },
    { part: "blocked", title: "Blocked", hint: "Waiting for I/O, a lock or a sleep" },
    { part: "runnable", title: "Runnable", hint: "Waiting for a CPU" },
] as const;

export function Flags({ request }: { request: RequestRecord }) {
    return (
        <>
            {[...request.flags, ...(request.final ? [] : ["running"])].map((flag) => (
                <span class="badge" data-flag={flag} title={FLAGS[flag]}>
                    {flag.replace("_", " ")}
                </span>
            ))}
        </>
    );
}

/** A bar of the time by kind, full at `fullNs`. */
export function Split({
    request,
    fullNs,
}: {
    request: Pick<RequestRecord, "cpu_ns" | "blocked_ns" | "runnable_ns">;
    fullNs: number;
}) {
    return (
        <span class="split" aria-hidden>
            {PARTS.map(({ part }) => (
                <span class={part} style={{ width: `${(100 * request[`${part}_ns`]) / (fullNs || 1)}%` }} />
            ))}
        </span>
    );
}

export const titleOf = ({ labels, path, request_id }: RequestRecord): string =>
    [labels.method, path || labels.entry || request_id].filter(Boolean).join(" ");

export const memoryOf = (bytes: number): string => (bytes > 0 ? formatBytes(bytes) : "–");

export function HttpStatus({ status }: { status: number }) {
    return <span class={status >= 500 ? "worse" : undefined}>{status || "–"}</span>;
}

export function RequestsLink({
    requests,
    ...rest
}: {
    requests: RequestRecord[];
    class?: string;
    children: ComponentChildren;
}) {
    const to = pageParams(useView(), {
        page: "request",
        request_id: [...new Set(requests.map((request) => request.request_id))],
        execution: requests.map((request) => request.execution),
    });
    return IS_SHARED ? <>{rest.children}</> : <Link to={to} {...rest} />;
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
            cell: (request) => (
                <span class="row tight" title={`${titleOf(request)}\n${request.request_id}`}>
                    <span class="ellipsis">
                        <RequestsLink class="request-link" requests={[request]}>
                            {titleOf(request)}
                        </RequestsLink>
                    </span>
                    <Flags request={request} />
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
        { title: "", class: "bar", cell: (request) => <Split request={request} fullNs={longestNs} /> },
        ...PARTS.map(({ part, title, hint }) => ({
            title: <span class={`swatch ${part}`}>{title}</span>,
            hint,
            sort: part,
            class: "number time",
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
