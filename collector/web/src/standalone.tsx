// SPDX-License-Identifier: MIT
// The .html format: the viewer on the profiles inside its own file.

import "../styles/base.css";
import "../styles/tables.css";
import "../styles/viewer.css";
import { render } from "preact";
import { foldedText } from "./model/folded";
import { type Clock, type Profile, checkVersion, totalNs } from "./model/profile";
import { Stacks } from "./model/stacks";
import { ClockChoice, Logo, Notice } from "./ui/controls";
import { formatMoment, formatNs, plural } from "./ui/format";
import { type Address, ViewProvider, useView } from "./ui/view";
import { type Scale, ScaleChoice, Verdict, scaled } from "./viewer/scaling";
import { Viewer } from "./viewer/viewer";

const SCALES: Scale[] = ["none", "share"];

const fragmentAddress: Address = {
    read: () => new URLSearchParams(location.hash.slice(1)),
    href: (params) => `${location.href.split("#")[0]}#${params}`,
};

function summaryOf(profile: Profile, clock: Clock): string {
    const total = totalNs(profile, clock);
    return [
        profile.counts_only
            ? plural(total / 1000, "sample")
            : `${formatNs(total)} of ${clock === "cpu" ? "CPU" : clock} time`,
        profile.start_unix_ms > 0 && `recorded ${formatMoment(profile.start_unix_ms / 1000)}`,
        profile.duration_ns > 0 && `over ${formatNs(profile.duration_ns)}`,
    ]
        .filter(Boolean)
        .join(", ");
}

function saveFolded(profile: Profile, clock: Clock) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([foldedText(new Stacks(clock, { profile, scale: 1 }))]));
    link.download = `flashlamp-${clock}.folded`;
    link.click();
    URL.revokeObjectURL(link.href);
}

function Standalone({ profile, baseline }: { profile: Profile; baseline?: Profile }) {
    const view = useView();
    const [cpuNs, wallNs] = [totalNs(profile, "cpu"), totalNs(profile, "wall")];
    const hasBothClocks = cpuNs > 0 && wallNs > cpuNs;
    const clock = hasBothClocks ? view.choice("clock", [profile.clock, "cpu", "wall"]) : profile.clock;
    const scale = view.choice("scale", SCALES);
    const sides =
        baseline && scaled(scale, clock, { profile, nRequests: 0 }, { profile: baseline, nRequests: 0 });
    const isEmpty = totalNs(profile, clock) + (baseline ? totalNs(baseline, clock) : 0) === 0;

    return (
        <>
            <header class="masthead">
                <Logo />
                <span class="grow">
                    {sides ? (
                        <Verdict scale={scale} clock={clock} sides={sides} />
                    ) : (
                        summaryOf(profile, clock)
                    )}
                </span>
                {baseline && <ScaleChoice value={scale} choices={SCALES} />}
                {hasBothClocks && <ClockChoice value={clock} />}
            </header>
            <main>
                {isEmpty ? (
                    <Notice title="This profile has no samples">
                        <p>No PHP code was running when the profiler looked.</p>
                    </Notice>
                ) : (
                    <Viewer clock={clock} current={sides?.[0] ?? { profile, scale: 1 }} baseline={sides?.[1]}>
                        {!baseline && (
                            <button type="button" onClick={() => saveFolded(profile, clock)}>
                                Save as folded
                            </button>
                        )}
                    </Viewer>
                )}
            </main>
        </>
    );
}

const profiles: Profile[] = JSON.parse(document.getElementById("profiles")?.textContent ?? "");
const [profile, baseline] = profiles.map(checkVersion);
render(
    <ViewProvider address={fragmentAddress}>
        <Standalone profile={profile} baseline={baseline} />
    </ViewProvider>,
    document.getElementById("app") ?? document.body,
);
