// SPDX-License-Identifier: MIT
// Two selections, as a differential graph.

import { IS_SHARED } from "../api/client";
import { Await } from "../api/loading";
import type { Clock } from "../model/profile";
import { Filters } from "../selection/filters";
import { type LoadedProfile, NoData, Summary, useProfile } from "../selection/profile";
import { RangePicker } from "../selection/range";
import { BASELINE, Selection, clockOf, prefixed } from "../selection/selection";
import { TimelineChart } from "../selection/timeline";
import { ClockChoice } from "../ui/controls";
import { plural } from "../ui/format";
import { type Changes, Link, type View, paramsOf, useView } from "../ui/view";
import { type Scale, ScaleChoice, Verdict, scaled } from "../viewer/scaling";
import { Viewer } from "../viewer/viewer";
import { pageParams } from "./address";
import { DownloadMenu } from "./sharing";

/** A selection against the same filters in the stretch of time before it. */
export function againstPrevious(selection: Selection, now: number): Changes {
    const [from, until] = selection.bounds(now);
    const previous = {
        from: selection.from - (until - from),
        until: selection.from,
        ...selection.filterParams,
    };
    return { ...selection.rangeParams, ...selection.filterParams, ...prefixed(BASELINE, previous) };
}

function swapped(view: View, current: Selection, baseline: Selection): URLSearchParams {
    const cleared = [current, baseline].flatMap((side) => Object.keys(side.changes(side.params)));
    const rest = paramsOf(Object.fromEntries(cleared.map((key) => [key, []])), view.params);
    return paramsOf({ ...current.changes(baseline.params), ...baseline.changes(current.params) }, rest);
}

interface SideProps {
    name: string;
    selection: Selection;
    clock: Clock;
    loaded: LoadedProfile;
}

function SideCard({ name, selection, clock, loaded }: SideProps) {
    const view = useView();
    const ids = selection.requestIds;
    const text = ids.length === 1 ? `Request ${ids[0]}` : plural(ids.length, "request");

    return (
        <section class="card selector" aria-label={name}>
            <div class="row">
                <h2>{name}</h2>
                {ids.length === 0 && !IS_SHARED && <RangePicker selection={selection} />}
                {ids.length === 0 && <Filters selection={selection} clock={clock} isCompact />}
            </div>
            {ids.length === 0 ? (
                <TimelineChart selection={selection} clock={clock} />
            ) : (
                <p class="ellipsis">
                    {IS_SHARED ? (
                        text
                    ) : (
                        <Link to={pageParams(view, { page: "request", ...selection.params })}>{text}</Link>
                    )}
                </p>
            )}
            <Summary loaded={loaded} />
        </section>
    );
}

export function ComparePage() {
    const view = useView();
    const clock = clockOf(view);
    const useSide = (name: string, selection: Selection): SideProps => ({
        name,
        selection,
        clock,
        loaded: useProfile(selection, clock),
    });
    const before = useSide("Before", new Selection(view, BASELINE));
    const after = useSide("After", new Selection(view));
    const [current, baseline] = [after.loaded.side, before.loaded.side];
    const empty = [before, after].find(({ loaded }) => loaded.side && loaded.totalNs === 0);

    // While the clock is being switched, one side may have arrived before the other.
    const shownClock =
        current && current.profile.clock === baseline?.profile.clock ? current.profile.clock : clock;
    const hasRequests = Boolean(current?.nRequests && baseline?.nRequests);
    const scales: Scale[] = hasRequests ? ["request", "share", "none"] : ["share", "none"];
    const scale = view.choice("scale", scales);
    const sides = current && baseline && !empty ? scaled(scale, shownClock, current, baseline) : undefined;

    return (
        <>
            <div class="sides">
                <SideCard {...before} />
                <SideCard {...after} />
            </div>
            <div class="row">
                {!IS_SHARED && <ClockChoice value={clock} />}
                {sides && <ScaleChoice value={scale} choices={scales} />}
                {sides && <Verdict scale={scale} clock={shownClock} sides={sides} />}
                {sides && !hasRequests && (
                    <span class="warning">No request ended on one side, so there is no “per request”.</span>
                )}
                <span class="grow" />
                {!IS_SHARED && (
                    <Link class="button plain" to={swapped(view, after.selection, before.selection)}>
                        Swap sides
                    </Link>
                )}
            </div>
            {empty ? (
                <NoData
                    selection={empty.selection}
                    loaded={empty.loaded}
                    title={`No samples in “${empty.name}”`}
                />
            ) : (
                <Await loads={[before.loaded, after.loaded]}>
                    {sides && (
                        <Viewer clock={shownClock} current={sides[0]} baseline={sides[1]}>
                            <DownloadMenu current={after.loaded} baseline={before.loaded} />
                        </Viewer>
                    )}
                </Await>
            )}
        </>
    );
}
