// SPDX-License-Identifier: MIT
// One request, or several combined.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import {
    IS_SHARED,
    type Loaded,
    absolute,
    queryOf,
    statusOf,
    useApi,
    usePolling,
    useSession,
    useViewQuery,
} from "../api/client";
import { Await, Failure } from "../api/loading";
import type { Execution, ExecutionList } from "../api/types";
import type { Clock } from "../model/profile";
import { useProfile } from "../selection/profile";
import { HOUR } from "../selection/range";
import { BASELINE, Selection, clockOf, prefixed } from "../selection/selection";
import { ClockChoice, Notice } from "../ui/controls";
import { formatCount, formatMoment, formatNs, formatSpan, plural } from "../ui/format";
import { Table } from "../ui/table";
import { type Changes, Link, useView } from "../ui/view";
import { Viewer } from "../viewer/viewer";
import { pageParams } from "./address";
import { Flags, HttpStatus, PARTS, Split, memoryOf, requestColumns, titleOf } from "./request-parts";
import { DownloadMenu } from "./download";

/** A debug request is there within a second or two, and any other with its agent's next upload. */
const POLLING: [untilMs: number, delayMs: number][] = [
    [15_000, 1000],
    [120_000, 3000],
    [1800_000, 15_000],
];
const OVERDUE_MS = 30_000;

/** Ranges grow to the edges of windows, and a slow request must not count towards what is usual. */
const USUAL_GAP_SECONDS = 20;

/** The labels that make requests alike. */
const PEER_LABELS = ["service", "entry", "endpoint", "method"];

function useExecutions(ids: string[]): Loaded<ExecutionList> & { waitedMs: number } {
    const loaded = useApi<ExecutionList>(queryOf("executions", { request_id: ids }));
    const [since] = useState(Date.now());
    const waitedMs = Date.now() - since;
    const list = loaded.answer?.data;
    const isSettled = list
        ? list.executions.every((execution) => execution.complete) &&
          (list.truncated || unknownIds(ids, list).length === 0)
        : ![0, 404].includes(statusOf(loaded.error) ?? -1);

    usePolling(
        loaded,
        isSettled || IS_SHARED ? undefined : POLLING.find(([until]) => waitedMs < until)?.[1],
        loaded.reload,
    );
    return { ...loaded, waitedMs };
}

function unknownIds(ids: string[], { executions }: ExecutionList): string[] {
    return ids.filter((id) => !executions.some((execution) => execution.request_id === id));
}

function Waiting({ ids, waitedMs, lookAgain }: { ids: string[]; waitedMs: number; lookAgain: () => void }) {
    const retention = useSession().status?.retention_seconds;
    const isLooking = !IS_SHARED && POLLING.some(([until]) => waitedMs < until);

    return (
        <Notice
            kind={isLooking ? "busy" : "empty"}
            title={isLooking ? "Waiting for this request" : "This request is not here"}
        >
            <code>{ids.join(", ")}</code>
            {isLooking && (
                <p>Agents send what they have seen every few seconds. The profile will appear by itself.</p>
            )}
            {(waitedMs > OVERDUE_MS || !isLooking) && (
                <p>
                    It may have been answered from a cache without PHP, or by a host that has no agent, or its
                    ID may not have reached PHP.
                </p>
            )}
            {retention && (
                <p>
                    If it is old, it is gone: ordinary requests are kept for {formatSpan(retention.requests)},
                    and slow, failed and debug ones for {formatSpan(retention.kept)}.
                </p>
            )}
            {!isLooking && (
                <button type="button" onClick={lookAgain}>
                    Look again
                </button>
            )}
        </Notice>
    );
}

export function RequestPage() {
    const selection = new Selection(useView());
    const ids = selection.requestIds;
    const loaded = useExecutions(ids);
    const list = loaded.answer?.data;

    if (statusOf(loaded.error) === 404)
        return <Waiting ids={ids} waitedMs={loaded.waitedMs} lookAgain={loaded.reload} />;
    if (loaded.error) return <Failure error={loaded.error} />;
    if (!list) return <Notice kind="busy" title="Loading…" />;

    const keys = selection.executions;
    const chosen = list.executions.filter(({ execution }) => keys.length === 0 || keys.includes(execution));
    const missing = list.truncated ? [] : unknownIds(ids, list);
    return (
        <>
            <section class="card request" aria-label="Request">
                {chosen.length > 0 && <Heading selection={selection} chosen={chosen} />}
                {missing.length > 0 && <p class="warning">Not here yet: {missing.join(", ")}</p>}
                {(list.executions.length > 1 || chosen.length === 0) && (
                    <Executions ids={ids} list={list} chosen={chosen} />
                )}
            </section>
            <RequestProfile selection={selection} chosen={chosen} />
        </>
    );
}

/** The filters that select requests like all of these. */
function peersOf(chosen: Execution[]): Changes {
    const shared = PEER_LABELS.filter((name) =>
        chosen.every(({ labels }) => labels[name] === chosen[0].labels[name]),
    );
    return Object.fromEntries(shared.map((name) => [`label.${name}`, chosen[0].labels[name]]));
}

function Heading({ selection, chosen }: { selection: Selection; chosen: Execution[] }) {
    const view = useView();
    const clock = clockOf(view, "wall");
    const only = chosen.length === 1 ? chosen[0] : undefined;
    const mean = (field: "duration_ns" | "cpu_ns" | "blocked_ns" | "runnable_ns" | "waits") =>
        chosen.reduce((sum, execution) => sum + execution[field], 0) / chosen.length;
    const times = {
        duration_ns: mean("duration_ns"),
        cpu_ns: mean("cpu_ns"),
        blocked_ns: mean("blocked_ns"),
        runnable_ns: mean("runnable_ns"),
    };
    const start = Math.floor(Math.min(...chosen.map((execution) => execution.start_unix_ms)) / 1000);
    const usual = prefixed(BASELINE, {
        from: start - HOUR,
        until: start - USUAL_GAP_SECONDS,
        ...peersOf(chosen),
    });

    return (
        <>
            <div class="row">
                <div class="row request-title">
                    <h1 title={only && titleOf(only)}>
                        {only ? titleOf(only) : `${plural(chosen.length, "request")} combined`}
                    </h1>
                    {only && <Flags request={only} />}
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
            <dl class="figures">
                <Figure name={only ? "Duration" : "Mean duration"}>{formatNs(mean("duration_ns"))}</Figure>
                {PARTS.map(({ part, title, hint }) => (
                    <Figure
                        name={
                            <span class={`swatch ${part}`} title={hint}>
                                {title}
                            </span>
                        }
                    >
                        {formatNs(times[`${part}_ns`])}
                    </Figure>
                ))}
                <Figure name="Waits">{formatCount(mean("waits"))}</Figure>
                <Figure name="Peak memory">
                    {memoryOf(Math.max(...chosen.map((execution) => execution.peak_memory_bytes)))}
                </Figure>
                {only && (
                    <Figure name="Status">
                        <HttpStatus status={only.status} />
                    </Figure>
                )}
                <Figure name="Started">{formatMoment(start)}</Figure>
            </dl>
            <Split times={times} fullNs={mean("duration_ns")} />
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
        </>
    );
}

function Figure({ name, children }: { name: ComponentChildren; children: ComponentChildren }) {
    return (
        <div>
            <dt>{name}</dt>
            <dd>{children}</dd>
        </div>
    );
}

function Executions({ ids, list, chosen }: { ids: string[]; list: ExecutionList; chosen: Execution[] }) {
    const { executions, truncated } = list;
    const count = `${truncated ? "more than " : ""}${plural(executions.length, "request")}`;
    const isAll = chosen.length === executions.length;

    return (
        <details class="requests" open={ids.length === 1}>
            <summary>
                {ids.length === 1 ? `This ID was used by ${count}` : `The ${count}`}
                {!isAll && !IS_SHARED && (
                    <>
                        {" · "}
                        <Link to={{ execution: [], zoom: undefined }}>Combine them all</Link>
                    </>
                )}
            </summary>
            <div class="scroller">
                <Table
                    label="Executions"
                    columns={requestColumns(executions)}
                    rows={executions}
                    isSelected={(row) =>
                        !isAll && chosen.some(({ execution }) => execution === row.execution)
                    }
                />
            </div>
        </details>
    );
}

function RequestProfile({ selection, chosen }: { selection: Selection; chosen: Execution[] }) {
    const view = useView();
    const clock = clockOf(view, "wall");
    const loaded = useProfile(selection, clock);
    const { side } = loaded;
    const kept = chosen.length === 1 && chosen[0].has_timeline ? chosen[0] : undefined;
    const timelineQuery =
        kept &&
        queryOf("execution-timeline", { request_id: kept.request_id, execution: kept.execution, clock });

    // The frame is keyed by this: speedscope reads its address once, and changing it would add to the history.
    const speedscope = kept && timelineQuery && speedscopeUrl(timelineQuery, titleOf(kept));

    useViewQuery(timelineQuery);

    // The profile is stale once more of the request has arrived.
    const arrived = chosen.map((execution) => `${execution.sampled_wall_ns} ${execution.complete}`).join();
    const [shown] = useState({ arrived });
    useEffect(() => {
        if (shown.arrived !== arrived) loaded.reload();
        shown.arrived = arrived;
    }, [arrived]);

    return (
        <Await loads={[loaded]}>
            {side && loaded.totalNs === 0 && <TooShort chosen={chosen} clock={clock} />}
            {side && loaded.totalNs > 0 && (
                <Viewer
                    clock={side.profile.clock}
                    current={{ profile: side.profile, scale: 1 }}
                    nRequests={side.nRequests}
                    timeline={
                        speedscope && (
                            <iframe key={speedscope} src={speedscope} title="Timeline in speedscope" />
                        )
                    }
                >
                    {speedscope && view.get("tab") === "timeline" && (
                        <a class="button plain" href={speedscope} target="_blank">
                            Full window
                        </a>
                    )}
                    <DownloadMenu current={loaded} timelineQuery={timelineQuery} />
                </Viewer>
            )}
        </Await>
    );
}

function speedscopeUrl(query: string, title: string): string {
    return `assets/speedscope.html#profileURL=${encodeURIComponent(absolute(query))}&title=${encodeURIComponent(title)}`;
}

function TooShort({ chosen, clock }: { chosen: Execution[]; clock: Clock }) {
    const view = useView();
    const cpuNs = chosen.reduce((sum, execution) => sum + execution.cpu_ns, 0);
    const hasWaits = clock === "cpu" && chosen.some((execution) => execution.sampled_wall_ns > 0);

    if (chosen.some((execution) => !execution.complete))
        return <Notice kind="busy" title="Waiting for the rest of this request" />;
    return (
        <Notice title="Too short to be sampled">
            <p>
                It used {formatNs(cpuNs)} of CPU, and no sample fell within that: at the default rate there is
                one about every 10 ms. Send it again with the debug header for one every millisecond, or
                combine many like it.
            </p>
            {!IS_SHARED && (
                <div class="row">
                    {hasWaits && (
                        <Link class="button plain" to={{ clock: "wall" }}>
                            Show its waits
                        </Link>
                    )}
                    <Link class="button plain" to={pageParams(view, { clock, ...peersOf(chosen) })}>
                        Show all requests like it
                    </Link>
                </div>
            )}
        </Notice>
    );
}
