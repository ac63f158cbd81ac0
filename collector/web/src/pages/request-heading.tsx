// SPDX-License-Identifier: MIT
// What was measured of one request, or of several combined.

import type { ComponentChildren } from "preact";
import { IS_SHARED } from "../api/client";
import type { Execution, ExecutionList } from "../api/types";
import { HOUR } from "../selection/range";
import { BASELINE, type Selection, clockOf, prefixed } from "../selection/selection";
import { ClockChoice } from "../ui/controls";
import { formatCount, formatMoment, formatNs, plural } from "../ui/format";
import { type Changes, Link, useView } from "../ui/view";
import { pageParams } from "./address";
import {
    Flags,
    HttpStatus,
    PARTS,
    Split,
    UNKNOWN,
    caveatsOf,
    memoryOf,
    titleOf,
    unknownNs,
} from "./request-parts";

/** Ranges grow to the edges of windows, and a slow request must not count towards what is usual. */
const USUAL_GAP_SECONDS = 20;

/** The labels that make requests alike. */
const PEER_LABELS = ["service", "entry", "endpoint", "method"];

/** The filters that select requests like all of these. */
export function peersOf(executions: Execution[]): Changes {
    const shared = PEER_LABELS.filter((name) =>
        executions.every(({ labels }) => labels[name] === executions[0].labels[name]),
    );
    return Object.fromEntries(shared.map((name) => [`label.${name}`, executions[0].labels[name]]));
}

export const onlyOf = ({ total, executions }: ExecutionList): Execution | undefined =>
    total === 1 ? executions[0] : undefined;

export function partOf(list: ExecutionList, executions: Execution[]): ExecutionList {
    const sum = (field: keyof ExecutionList["sums"]) =>
        executions.reduce((total, execution) => total + execution[field], 0);
    const sums = {
        duration_ns: sum("duration_ns"),
        cpu_ns: sum("cpu_ns"),
        helper_cpu_ns: sum("helper_cpu_ns"),
        blocked_ns: sum("blocked_ns"),
        runnable_ns: sum("runnable_ns"),
        waits: sum("waits"),
        peak_memory_bytes: Math.max(0, ...executions.map((execution) => execution.peak_memory_bytes)),
    };
    return { ...list, truncated: false, partial: false, total: executions.length, sums, executions };
}

const isFork = ({ flags }: Execution): boolean => flags.includes("forked");
const countOfForks = (count: number) =>
    `${formatCount(count)} forked ${count === 1 ? "process" : "processes"}`;

/** What the figures are of. A fork runs alongside its request, so neither a sum nor a mean of both is a duration. */
export function withoutForks(chosen: ExecutionList): ExecutionList {
    const requests = chosen.executions.filter((execution) => !isFork(execution));
    return chosen.truncated || requests.length === 0 ? chosen : partOf(chosen, requests);
}

/** A forked process shares its request's ID, and is no second request. */
export function countOf({ total, partial, truncated, executions }: ExecutionList): string {
    const nForks = executions.filter(isFork).length;
    const forks = countOfForks(nForks);

    if (nForks > 0 && !truncated)
        return nForks === total ? forks : `${plural(total - nForks, "request")} and ${forks}`;
    return `${partial ? "at least " : ""}${plural(total, "request")}${nForks > 0 ? " and forked processes" : ""}`;
}

export function headingOf(chosen: ExecutionList): string {
    const only = onlyOf(withoutForks(chosen));
    return only ? titleOf(only) : `${countOf(chosen).replace(/^a/, "A")} combined`;
}

/** What a reader must know to take the figures and the graph rightly. */
export function remarksOn(chosen: ExecutionList): string[] {
    const own = withoutForks(chosen);
    const { executions, truncated, sums } = own;
    const among = truncated ? `the newest ${formatCount(executions.length)}` : "them";
    const unknown = unknownNs(sums);

    return [
        ...caveatsOf(executions).map(({ meaning, count }) =>
            onlyOf(own) ? meaning : `For ${formatCount(count)} of ${among}: ${meaning}`,
        ),
        ...(chosen.total > own.total
            ? [
                  `The graph includes ${countOfForks(chosen.total - own.total)}, and so can exceed the duration. Every figure but “CPU in forks” leaves forks out.`,
              ]
            : []),
        ...(chosen.partial
            ? ["There are too many to add up, so the figures are of those that were found."]
            : []),
        ...(unknown > 0
            ? [
                  `${formatNs(unknown)} of the ${formatNs(sums.duration_ns)} was not observed, as happens when events are lost or no agent is running.`,
              ]
            : []),
        ...(sums.helper_cpu_ns > 0
            ? [
                  `An extension started other threads, which used about ${formatNs(sums.helper_cpu_ns)} of CPU${onlyOf(own) ? "" : " in all"}, judging by samples. They ran alongside PHP, so the CPU graph includes them and can exceed the duration. The Wall graph leaves them out.`,
              ]
            : []),
    ];
}

function Figure({ name, children }: { name: ComponentChildren; children: ComponentChildren }) {
    return (
        <div>
            <dt>{name}</dt>
            <dd>{children}</dd>
        </div>
    );
}

function Figures({ chosen }: { chosen: ExecutionList }) {
    const own = withoutForks(chosen);
    const { executions, total, sums } = own;
    const only = onlyOf(own);
    const meanOf = (title: string) =>
        only ? title : `Mean ${title.replace(/^.(?=[a-z])/, (letter) => letter.toLowerCase())}`;
    const parts = [
        ...PARTS.map((part) => ({ ...part, ns: sums[`${part.part}_ns`] })),
        ...(unknownNs(sums) > 0 ? [{ ...UNKNOWN, ns: unknownNs(sums) }] : []),
    ];

    return (
        <dl class="figures">
            {!only && <Figure name="Total duration">{formatNs(sums.duration_ns)}</Figure>}
            <Figure name={meanOf("Duration")}>{formatNs(sums.duration_ns / total)}</Figure>
            {parts.map(({ part, title, hint, ns }) => (
                <Figure
                    name={
                        <span class={`swatch ${part}`} title={hint}>
                            {meanOf(title)}
                        </span>
                    }
                >
                    {formatNs(ns / total)}
                </Figure>
            ))}
            {sums.helper_cpu_ns > 0 && (
                <Figure name={meanOf("CPU in other threads")}>
                    about {formatNs(sums.helper_cpu_ns / total)}
                </Figure>
            )}
            {chosen.total > total && (
                <Figure name={meanOf("CPU in forks")}>
                    {formatNs((chosen.sums.cpu_ns - sums.cpu_ns) / total)}
                </Figure>
            )}
            <Figure name={meanOf("Waits")}>{formatCount(sums.waits / total)}</Figure>
            <Figure name={only ? "Peak memory" : "Highest peak memory"}>
                {memoryOf(sums.peak_memory_bytes)}
            </Figure>
            {only && (
                <Figure name="Status">
                    <HttpStatus status={only.status} />
                </Figure>
            )}
            <Figure name={only ? "Started" : "Last started"}>
                {formatMoment(executions[0].start_unix_ms / 1000)}
            </Figure>
        </dl>
    );
}

export function Heading({ selection, chosen }: { selection: Selection; chosen: ExecutionList }) {
    const view = useView();
    const clock = clockOf(view, "wall");
    const own = withoutForks(chosen);
    const only = onlyOf(own);
    const start = Math.floor(Math.min(...chosen.executions.map(({ start_unix_ms }) => start_unix_ms)) / 1000);
    const usual = prefixed(BASELINE, {
        from: start - HOUR,
        until: start - USUAL_GAP_SECONDS,
        ...peersOf(chosen.executions),
    });

    return (
        <>
            <div class="row">
                <div class="row request-title">
                    <h1 title={headingOf(chosen)}>{headingOf(chosen)}</h1>
                    {only ? <Flags request={only} /> : <span class="muted">The graph adds them all up.</span>}
                </div>
                {!IS_SHARED && (
                    <>
                        <Link
                            class="button plain"
                            to={pageParams(view, { page: "compare", clock, ...selection.params, ...usual })}
                        >
                            Compare with usual
                        </Link>
                        <ClockChoice value={clock} />
                    </>
                )}
            </div>
            <Figures chosen={chosen} />
            <Split times={own.sums} fullNs={own.sums.duration_ns} />
            {only && (
                <div class="row">
                    {Object.entries({ ...only.labels, request_id: only.request_id, pid: only.pid }).map(
                        ([name, value]) => (
                            <span class="chip" title={String(value)}>
                                <span class="muted">{name}</span> <span class="ellipsis">{value}</span>
                            </span>
                        ),
                    )}
                </div>
            )}
            {remarksOn(chosen).map((remark) => (
                <p class="banner">{remark}</p>
            ))}
        </>
    );
}
