// SPDX-License-Identifier: MIT
// The profile of a selection.

import { useMemo } from "preact/hooks";
import {
    type Answer,
    IS_SHARED,
    type Loaded,
    isPassing,
    queryOf,
    usePin,
    useSession,
    useViewApi,
} from "../api/client";
import { type Clock, type Profile, checkVersion, totalNs } from "../model/profile";
import { formatNs, formatRange, plural } from "../ui/format";
import type { Changes } from "../ui/view";
import type { Side } from "../viewer/scaling";
import { incompleteness } from "./losses";
import type { Selection } from "./selection";

export { NoData } from "./empty";

/** Even a recent range grows by up to a window at each end, which is not worth a remark. */
const WINDOW_SECONDS = 15;

export interface LoadedProfile extends Loaded<Profile> {
    selection: Selection;
    clock: Clock;
    side?: Side;
    totalNs: number;
    /** Whether the collector had to use a much longer range than was asked for. */
    isWidened: boolean;
    /** The API's parameters for this very profile, whenever they are used. */
    pinnedParams: Changes;
}

/** A window that was still open at its agent began within the range, and would join it on arrival. */
function pinOf(selection: Selection, answer: Answer<Profile>): Changes {
    if (IS_SHARED || selection.requestIds.length > 0) return {};
    const { from, until } = selection.rangeOf(answer);
    const end = answer.header("Latest") ? answer.header("Latest") + 1 : until;
    return { from, until: Math.max(selection.until === undefined ? end : Math.min(until, end), from + 1) };
}

export function useProfile(selection: Selection, clock: Clock): LoadedProfile {
    const session = useSession();
    const loaded = useViewApi<Profile>((view) =>
        queryOf("profile", { ...selection.in(view).params, clock, format: "json" }),
    );
    const { answer } = loaded;
    const derived = useMemo(() => {
        if (!answer) return { totalNs: 0, isWidened: false };
        const [from, until] = selection.bounds(answer.header("Now") || session.now());
        return {
            side: { profile: checkVersion(answer.data), nRequests: answer.header("Requests") },
            totalNs: totalNs(answer.data, clock),
            isWidened:
                selection.requestIds.length === 0 &&
                (answer.header("From") < from - WINDOW_SECONDS ||
                    (selection.until !== undefined && answer.header("Until") > until + WINDOW_SECONDS)),
        };
    }, [answer]);
    const pin = answer && pinOf(selection, answer);

    usePin(pin && selection.changes(pin));
    return { ...loaded, ...derived, selection, clock, pinnedParams: { ...selection.params, ...pin, clock } };
}

export function Summary({ loaded }: { loaded: LoadedProfile }) {
    const { answer, side, totalNs } = loaded;
    if (!answer || !side) return null;

    const warning = incompleteness(answer);
    return (
        <span class="muted summary" aria-busy={loaded.isLoading || isPassing(loaded.error)}>
            {totalNs > 0 && (
                <>
                    <b>{formatNs(totalNs)}</b> {loaded.clock === "cpu" ? "CPU" : "wall"}
                    {side.nRequests > 0 && ` in ${plural(side.nRequests, "request")}`}
                    {side.nRequests > 1 && `, ${formatNs(totalNs / side.nRequests)} each`}
                    {loaded.selection.requestIds.length === 0 &&
                        ` · ${formatRange(answer.header("From"), answer.header("Until"))}`}
                    {loaded.isWidened && (
                        <span class="warning" title="Older data is kept by the minute, the hour or the day.">
                            {" "}
                            (widened to the edges of stored history)
                        </span>
                    )}
                </>
            )}
            {warning && <span class="warning"> {warning}</span>}
        </span>
    );
}
