// SPDX-License-Identifier: MIT
// The viewer that the collector's pages and the .html format share.

import type { ComponentChildren } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { componentsOf } from "../model/components";
import { searchMatcher } from "../model/names";
import type { Clock } from "../model/profile";
import { type ScaledProfile, Stacks } from "../model/stacks";
import { totalOfMatches } from "../model/totals";
import { Choice, ParamInput } from "../ui/controls";
import { formatPercent } from "../ui/format";
import { useView } from "../ui/view";
import { Details } from "./details";
import { FlameGraph } from "./flame-graph";
import { PrefixEditor, PrefixSuggestion, RuleEditor, rulesOf } from "./settings";
import { type Subject, weightFormat } from "./subject";
import { ComponentTable, FunctionTable } from "./tables";

const SEARCH_ID = "search";

interface Props {
    clock: Clock;
    current: ScaledProfile;
    baseline?: ScaledProfile;
    nRequests?: number;
    /** The content of a "Timeline" tab. */
    timeline?: ComponentChildren;
    /** Controls at the end of the toolbar. */
    children?: ComponentChildren;
}

function useSubject({ clock, current, baseline, nRequests = 0 }: Props): Subject {
    const { params } = useView();
    const prefixes = params.getAll("strip");
    const rules = rulesOf(params);
    const stacks = useMemo(
        () => new Stacks(clock, current, baseline, prefixes),
        [clock, current.profile, current.scale, baseline?.profile, baseline?.scale, prefixes.join("\n")],
    );
    return useMemo(
        () => ({
            stacks,
            components: componentsOf(stacks.definitions, rules),
            nRequests,
            format: weightFormat(current.profile.counts_only),
        }),
        [stacks, nRequests, rules.join("\n")],
    );
}

function useMatches(stacks: Stacks, search: string): { isMatch: boolean[]; summary: string } | undefined {
    return useMemo(() => {
        if (!search) return undefined;
        const matcher = searchMatcher(search);
        const isMatch = stacks.functions.map((func) => matcher(func.name));
        const total = totalOfMatches(stacks, isMatch);
        return {
            isMatch,
            summary: total.size > 0 ? `${formatPercent(total.ns, stacks.total.ns)} matches` : "No match",
        };
    }, [stacks, search]);
}

function focusSearchOnSlash(event: KeyboardEvent) {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    document.getElementById(SEARCH_ID)?.focus();
}

export function Viewer(props: Props) {
    const view = useView();
    const subject = useSubject(props);
    const matches = useMatches(subject.stacks, view.get("search"));
    const tabs = {
        flame: "Flame graph",
        functions: props.baseline ? "Biggest changes" : "Functions",
        components: "Components",
        ...(props.timeline ? { timeline: "Timeline" } : {}),
    };
    const tab = view.choice("tab", Object.keys(tabs));
    const direction = view.choice("direction", ["standard", "reversed"]);
    const root = view.choice("root", ["bottom", "top"]);

    useEffect(() => {
        addEventListener("keydown", focusSearchOnSlash);
        return () => removeEventListener("keydown", focusSearchOnSlash);
    }, []);

    return (
        <section class="viewer card" aria-label="Profile">
            <div class="toolbar">
                <Choice look="tabs" label="Show" param="tab" value={tab} options={tabs} />
                {tab !== "timeline" && (
                    <ParamInput
                        id={SEARCH_ID}
                        param="search"
                        aria-label="Search"
                        placeholder="Search  ( / )"
                    />
                )}
                <span class="grow muted ellipsis" role="status">
                    {(tab === "flame" || tab === "functions") && matches?.summary}
                </span>
                {tab === "flame" && (
                    <>
                        <Choice
                            label="Direction"
                            param="direction"
                            value={direction}
                            options={{ standard: "Standard", reversed: "Reversed" }}
                            also={{ zoom: undefined }}
                        />
                        <Choice
                            label="Orientation"
                            param="root"
                            value={root}
                            options={{ bottom: "Flame", top: "Icicle" }}
                        />
                    </>
                )}
                {tab === "components" && <RuleEditor />}
                {tab !== "timeline" && <PrefixEditor />}
                {props.children}
            </div>
            {props.baseline && !view.params.has("strip") && (
                <PrefixSuggestion current={props.current.profile} baseline={props.baseline.profile} />
            )}
            <div class="viewer-body">
                {tab === "flame" && (
                    <FlameGraph
                        subject={subject}
                        isReversed={direction === "reversed"}
                        isRootAtTop={root === "top"}
                        isMatch={matches?.isMatch}
                    />
                )}
                {tab === "functions" && <FunctionTable subject={subject} />}
                {tab === "components" && <ComponentTable subject={subject} />}
                {tab === "timeline" && props.timeline}
                {tab !== "timeline" && view.get("function") && (
                    <Details subject={subject} name={view.get("function")} />
                )}
            </div>
        </section>
    );
}
