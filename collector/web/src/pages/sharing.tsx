// SPDX-License-Identifier: MIT
// Taking a view elsewhere: links and files.

import { useState } from "preact/hooks";
import { absolute, queryOf, send } from "../api/client";
import { snapshotOf } from "../api/snapshot";
import type { NewShare } from "../api/types";
import type { LoadedProfile } from "../selection/profile";
import { CopyField, Popover } from "../ui/controls";
import { formatMoment } from "../ui/format";
import { paramsOf, useView } from "../ui/view";

const FORMATS = {
    pprof: "pprof",
    folded: "Folded stacks",
    speedscope: "speedscope",
    html: "HTML, with this viewer",
};

interface DownloadProps {
    current?: LoadedProfile;
    selections?: Record<string, { params: object }>;
    clock?: string;
    baseline?: LoadedProfile;
    timelineQuery?: string;
}

export function DownloadMenu({ current, baseline, timelineQuery, selections, clock }: DownloadProps) {
    current ??= { pinnedParams: { ...selections?.Profile.params, clock } as object } as LoadedProfile;
    const profiles = baseline ? { Before: baseline, After: current } : { Profile: current };
    const section = ([heading, { pinnedParams }]: [string, LoadedProfile]) => (
        <div class="stack" role="group" aria-label={heading}>
            <h2>{heading}</h2>
            <div class="row">
                {Object.entries(FORMATS).map(([format, name]) => (
                    <a
                        class="button plain"
                        download
                        href={queryOf("profile", { ...pinnedParams, format, download: 1 })}
                    >
                        {name}
                    </a>
                ))}
            </div>
            <CopyField
                label="Command for pprof"
                text={`go tool pprof '${absolute(queryOf("profile", pinnedParams))}'`}
            />
        </div>
    );

    return (
        <Popover label="Download">
            {() => (
                <div class="stack wider">
                    {Object.entries(profiles).map(section)}
                    {timelineQuery && (
                        <a download href={`${timelineQuery}&download=1`}>
                            The timeline, for speedscope
                        </a>
                    )}
                </div>
            )}
        </Popover>
    );
}

function SharePanel() {
    const view = useView();
    const [share, setShare] = useState<NewShare>();
    const [message, setMessage] = useState("");

    const attempt = (action: () => Promise<void>) => () => {
        setMessage("");
        action().catch((error: Error) => setMessage(error.message));
    };
    const create = attempt(async () => {
        const snapshot = snapshotOf(view);
        if (!snapshot) throw new Error("This view has not loaded, so there is nothing to share yet.");

        // With its page named, no change to the view can leave an empty query, which means "as it was shared".
        const shared = paramsOf({ page: view.get("page") || "explore" }, snapshot.view.params);
        setShare(await send("POST", "shares", { view: String(shared), queries: snapshot.queries }));
    });
    const revoke = attempt(async () => {
        await send("DELETE", `shares/${share?.token}`);
        setShare(undefined);
        setMessage("The link no longer works.");
    });

    return (
        <div class="stack wider">
            <h2>For people who can open this collector</h2>
            <CopyField label="Link" text={location.href} />
            <h2>For anyone who has the link</h2>
            <p class="muted">It needs no token and shows this view as it is now, and nothing else.</p>
            {share && <CopyField label="Share link" text={absolute(share.path)} />}
            <div class="row">
                <button type="button" class={share ? undefined : "primary"} onClick={share ? revoke : create}>
                    {share ? "Revoke" : "Create a share link"}
                </button>
                <span class="grow muted" role="status">
                    {message || (share && `It expires on ${formatMoment(share.expires)}.`)}
                </span>
            </div>
        </div>
    );
}

export function ShareMenu() {
    const params = String(useView().params);
    return <Popover label="Share">{() => <SharePanel key={params} />}</Popover>;
}
