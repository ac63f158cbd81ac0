// SPDX-License-Identifier: MIT
// Taking a view elsewhere: links and files.

import { useState } from "preact/hooks";
import { absolute, queriesOfView, queryOf, send } from "../api/client";
import type { NewShare } from "../api/types";
import type { Clock } from "../model/profile";
import type { Selection } from "../selection/selection";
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
    /** By heading. */
    selections: Record<string, Selection>;
    clock: Clock;
    timelineQuery?: string;
}

export function DownloadMenu({ selections, clock, timelineQuery }: DownloadProps) {
    const section = ([heading, { params }]: [string, Selection]) => (
        <div class="stack" role="group" aria-label={heading}>
            <h2>{heading}</h2>
            <div class="row">
                {Object.entries(FORMATS).map(([format, name]) => (
                    <a
                        class="button plain"
                        download
                        href={queryOf("profile", { ...params, clock, format, download: 1 })}
                    >
                        {name}
                    </a>
                ))}
            </div>
            <CopyField
                label="Command for pprof"
                text={`go tool pprof '${absolute(queryOf("profile", { ...params, clock }))}'`}
            />
        </div>
    );

    return (
        <Popover label="Download">
            {() => (
                <div class="stack wider">
                    {Object.entries(selections).map(section)}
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
        // With its page named, no change to the view can leave an empty query, which means "as it was shared".
        const shared = paramsOf({ page: view.get("page") || "explore" }, view.params);
        const response = await send("POST", "shares", { view: String(shared), queries: queriesOfView() });
        setShare(await response.json());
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
