// SPDX-License-Identifier: MIT
// The card above a page: range, clock, filters and timeline.

import type { ComponentChildren } from "preact";
import { IS_SHARED, refresh } from "../api/client";
import type { Clock } from "../model/profile";
import { ClockChoice } from "../ui/controls";
import { Filters } from "./filters";
import { RangePicker } from "./range";
import type { Selection } from "./selection";
import { TimelineChart } from "./timeline";

interface SelectorProps {
    selection: Selection;
    clock: Clock;
    /** Goes below the timeline. */
    children?: ComponentChildren;
}

export function Selector({ selection, clock, children }: SelectorProps) {
    return (
        <section class="card selector" aria-label="Selection">
            <div class="row">
                {!IS_SHARED && <RangePicker selection={selection} />}
                {!IS_SHARED && <ClockChoice value={clock} />}
                <Filters selection={selection} clock={clock} />
                <span class="grow" />
                {!IS_SHARED && (
                    <button type="button" onClick={refresh}>
                        Refresh
                    </button>
                )}
            </div>
            <TimelineChart selection={selection} clock={clock} />
            {children}
        </section>
    );
}
