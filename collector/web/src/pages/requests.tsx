// SPDX-License-Identifier: MIT
// The list of requests.

import { useState } from "preact/hooks";
import { IS_SHARED, queryOf, useApi, useSession } from "../api/client";
import { Await } from "../api/loading";
import type { RequestList, RequestRecord } from "../api/types";
import { NoData } from "../selection/empty";
import { Selection, clockOf } from "../selection/selection";
import { Selector } from "../selection/selector";
import { Choice, ParamInput } from "../ui/controls";
import { formatSpan, plural } from "../ui/format";
import { type Column, Table, orderOf } from "../ui/table";
import { Link, useView } from "../ui/view";
import { RequestsLink, requestColumns, titleOf } from "./request-parts";

const KINDS = { recent: "Recent", slow: "Slow", failed: "Failed", debug: "Debug" };
const LIMITS = ["100", "1000"];

/** Their IDs and keys must fit in a URL that proxies pass. */
const MAX_TICKED = 50;

function useTicks(shown: RequestRecord[]) {
    const [ticked, setTicked] = useState<RequestRecord[]>([]);
    const isTicked = (request: RequestRecord) =>
        ticked.some((other) => other.execution === request.execution);
    const set = (requests: RequestRecord[], isOn: boolean) =>
        setTicked(
            isOn
                ? [...ticked, ...requests.filter((request) => !isTicked(request))].slice(0, MAX_TICKED)
                : ticked.filter(
                      (other) => !requests.some((request) => request.execution === other.execution),
                  ),
        );

    const column: Column<RequestRecord> = {
        class: "tick",
        title: (
            <input
                type="checkbox"
                aria-label={`Tick the first ${MAX_TICKED}`}
                checked={ticked.length > 0}
                indeterminate={ticked.length > 0 && !shown.every(isTicked)}
                onChange={() => (ticked.length > 0 ? setTicked([]) : set(shown, true))}
            />
        ),
        cell: (request) => (
            <input
                type="checkbox"
                aria-label={`Tick ${titleOf(request)}`}
                checked={isTicked(request)}
                disabled={ticked.length >= MAX_TICKED && !isTicked(request)}
                onChange={() => set([request], !isTicked(request))}
            />
        ),
    };
    return { ticked, isTicked, column };
}

export function RequestsPage() {
    const view = useView();
    const retention = useSession().status?.retention_seconds;
    const selection = new Selection(view);
    const kind = view.choice("kind", Object.keys(KINDS));
    const order = orderOf(view, requestColumns([]), "start");
    const limit = view.choice("limit", LIMITS);

    // What is still being typed filters nothing.
    const valid = (param: string, pattern: RegExp) => pattern.exec(view.get(param).trim().toLowerCase())?.[0];
    const loaded = useApi<RequestList>(
        queryOf("requests", {
            ...selection.params,
            ...order,
            kind,
            limit,
            path: view.get("path"),
            status: valid("status", /^[1-5](\d\d|xx)$/),
            min_duration_ms: valid("min_duration_ms", /^\d{1,9}$/),
        }),
    );
    const list = loaded.answer?.data;
    const requests = list?.requests ?? [];
    const { ticked, isTicked, column } = useTicks(requests);

    return (
        <>
            <Selector selection={selection} clock={clockOf(view)} />
            <section class="card viewer requests" aria-label="Requests">
                {!IS_SHARED && (
                    <div class="toolbar">
                        <Choice look="tabs" label="Kind" param="kind" value={kind} options={KINDS} />
                        <ParamInput param="path" aria-label="Path contains" placeholder="Path contains" />
                        <ParamInput
                            param="status"
                            size={13}
                            aria-label="Status"
                            placeholder="Status: 503, 5xx"
                            pattern="[1-5](\d\d|xx|XX)"
                        />
                        <ParamInput
                            param="min_duration_ms"
                            size={13}
                            aria-label="At least, in milliseconds"
                            placeholder="At least … ms"
                            pattern="\d+"
                        />
                        <span class="grow" />
                        {ticked.length > 0 ? (
                            <RequestsLink class="button primary" requests={ticked}>
                                Combine {plural(ticked.length, "request")}
                            </RequestsLink>
                        ) : (
                            <span class="muted">Tick requests to combine them into one graph</span>
                        )}
                    </div>
                )}
                {list?.partial && (
                    <p class="banner">
                        This range holds too many requests to search, so only the newest were considered.
                    </p>
                )}
                <div class="viewer-body">
                    {list?.requests.length === 0 ? (
                        <NoData
                            selection={selection}
                            loaded={loaded}
                            title={`No ${kind} requests in this selection`}
                        />
                    ) : (
                        <Await loads={[loaded]}>
                            <div class="scroller">
                                <Table
                                    label="Requests"
                                    columns={[...(IS_SHARED ? [] : [column]), ...requestColumns(requests)]}
                                    rows={requests}
                                    order={IS_SHARED ? undefined : order}
                                    isSelected={isTicked}
                                    pageSize={Infinity}
                                />
                            </div>
                        </Await>
                    )}
                </div>
                <p class="muted footer">
                    {list?.truncated && `Showing the first ${plural(requests.length, "request")}. `}
                    {list?.truncated && limit === LIMITS[0] && !IS_SHARED && (
                        <Link to={{ limit: LIMITS[1] }}>Show more. </Link>
                    )}
                    {retention &&
                        `Ordinary requests are kept for ${formatSpan(retention.requests)}; slow, failed and debug ones for ${formatSpan(retention.kept)}.`}
                </p>
            </section>
        </>
    );
}
