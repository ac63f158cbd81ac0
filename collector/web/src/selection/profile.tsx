// SPDX-License-Identifier: MIT
// The profile of a selection.

import { useEffect, useMemo } from "preact/hooks";
import {
    type Answer,
    IS_SHARED,
    type Loaded,
    queryOf,
    refresh,
    useApi,
    usePolling,
    useSession,
} from "../api/client";
import { type Clock, type Profile, checkVersion, totalNs } from "../model/profile";
import { Notice } from "../ui/controls";
import { formatMoment, formatNs, formatRange, plural } from "../ui/format";
import { Link } from "../ui/view";
import type { Side } from "../viewer/scaling";
import { HOUR } from "./range";
import type { Selection } from "./selection";

/** Even a recent range grows by up to a window at each end, which is not worth a remark. */
const WINDOW_SECONDS = 15;
const FIRST_DATA_POLL_MS = 3000;

export interface LoadedProfile extends Loaded<Profile> {
    side?: Side;
    totalNs: number;
}

export function useProfile(selection: Selection, clock: Clock): LoadedProfile {
    const loaded = useApi<Profile>(queryOf("profile", { ...selection.params, clock, format: "json" }));
    const { answer } = loaded;
    const derived = useMemo(
        () => ({
            side: answer && { profile: checkVersion(answer.data), nRequests: answer.header("Requests") },
            totalNs: answer ? totalNs(answer.data, answer.data.clock) : 0,
        }),
        [answer],
    );
    return { ...loaded, ...derived };
}

function UsedRange({ selection, answer }: { selection: Selection; answer: Answer<Profile> }) {
    const session = useSession();
    const [from, until] = [answer.header("From"), answer.header("Until")];
    const isWidened = useMemo(() => {
        const [askedFrom, askedUntil] = selection.bounds(session.now());
        return (
            from < askedFrom - WINDOW_SECONDS ||
            (selection.until !== undefined && until > askedUntil + WINDOW_SECONDS)
        );
    }, [answer]);

    return (
        <>
            {formatRange(from, until)}
            {isWidened && (
                <span class="warning" title="Older data is kept by the minute, the hour or the day.">
                    {" "}
                    (widened to the edges of stored history)
                </span>
            )}
        </>
    );
}

export function Summary({ selection, loaded }: { selection: Selection; loaded: LoadedProfile }) {
    const { answer, side, totalNs } = loaded;
    if (!answer || !side || totalNs === 0) return null;

    return (
        <span class="muted summary">
            <b>{formatNs(totalNs)}</b> {answer.data.clock === "cpu" ? "CPU" : "wall"}
            {side.nRequests > 0 && ` in ${plural(side.nRequests, "request")}`}
            {side.nRequests > 1 && `, ${formatNs(totalNs / side.nRequests)} each`}
            {selection.requestIds.length === 0 && (
                <>
                    {" · "}
                    <UsedRange selection={selection} answer={answer} />
                </>
            )}
        </span>
    );
}

/** Says why a selection is empty, and offers a way out. */
export function NoData({
    selection,
    loaded,
    title,
}: {
    selection: Selection;
    loaded: Loaded<unknown>;
    title: string;
}) {
    const { status, now } = useSession();
    const newest = status?.newest ?? undefined;
    const isBrandNew = status !== undefined && newest === undefined;
    const noFilters = Object.fromEntries(Object.keys(selection.filterParams).map((key) => [key, []]));

    usePolling(loaded, isBrandNew ? FIRST_DATA_POLL_MS : undefined, refresh);

    // The first upload may have come between the answer about the selection and the one about the collector.
    useEffect(() => (isBrandNew ? () => void refresh() : undefined), [isBrandNew]);

    if (isBrandNew)
        return (
            <Notice title="Nothing has arrived yet">
                <p>
                    Start an agent on a host that runs PHP. This page shows its first profile as soon as it
                    comes.
                </p>
                <code>sudo flashlamp agent --collector {document.baseURI.replace(/\/$/, "")}</code>
            </Notice>
        );
    return (
        <Notice title={title}>
            {newest !== undefined && newest < selection.bounds(now())[0] && (
                <p>
                    The newest data is from {formatMoment(newest)}.{" "}
                    <Link to={selection.changes({ from: newest - HOUR, until: newest + WINDOW_SECONDS })}>
                        Show that hour
                    </Link>
                </p>
            )}
            {!IS_SHARED && selection.filters.size > 0 && (
                <Link to={selection.changes(noFilters)}>Remove the filters</Link>
            )}
        </Notice>
    );
}
