// SPDX-License-Identifier: MIT
// The collector's page: who is looking, and which page their URL names.

import "../styles/base.css";
import "../styles/tables.css";
import "../styles/viewer.css";
import "../styles/pages.css";
import { type ComponentChildren, render } from "preact";
import { useEffect, useErrorBoundary, useMemo } from "preact/hooks";
import {
    IS_SHARED,
    type Session,
    SessionContext,
    queryOf,
    send,
    statusOf,
    useApi,
    useSession,
} from "./api/client";
import { Failure } from "./api/loading";
import type { Share, Status } from "./api/types";
import { collectorAddress, pageParams } from "./pages/address";
import { ComparePage, againstPrevious } from "./pages/compare";
import { ExplorePage } from "./pages/explore";
import { RequestPage } from "./pages/request";
import { RequestsPage } from "./pages/requests";
import { ShareMenu } from "./pages/sharing";
import { Selection } from "./selection/selection";
import { Logo, Notice, onSubmit } from "./ui/controls";
import { formatMoment } from "./ui/format";
import { Link, ViewProvider, useView } from "./ui/view";

const PAGES = {
    explore: { title: "Explore", Page: ExplorePage },
    requests: { title: "Requests", Page: RequestsPage },
    compare: { title: "Compare", Page: ComparePage },
    request: { title: "Request", Page: RequestPage },
};
type PageName = keyof typeof PAGES;

function Frame({ controls, children }: { controls?: ComponentChildren; children: ComponentChildren }) {
    return (
        <>
            <header class="masthead">
                <Logo />
                {controls}
            </header>
            <main>{children}</main>
        </>
    );
}

function Controls({ page }: { page: PageName }) {
    const view = useView();
    const { status, now } = useSession();
    const selection = new Selection(view);
    const clock = page === "request" ? undefined : view.get("clock");
    const carried = { from: view.get("from"), until: view.get("until"), ...selection.filterParams };

    const tab = (name: PageName, params = carried as object) => (
        <Link
            aria-current={name === (page === "request" ? "requests" : page)}
            to={
                name === page
                    ? {}
                    : pageParams(view, { page: name === "explore" ? undefined : name, clock, ...params })
            }
        >
            {PAGES[name].title}
        </Link>
    );
    const find = (id: string) => id && view.go(pageParams(view, { page: "request", request_id: id }));

    return (
        <>
            <nav class="tabs grow" aria-label="Pages">
                {tab("explore")}
                {tab("requests")}
                {tab("compare", againstPrevious(selection, now()))}
            </nav>
            <div class="row tight">
                <form role="search" onSubmit={onSubmit((field) => find(field("id").trim()))}>
                    <input
                        name="id"
                        type="search"
                        size={34}
                        spellcheck={false}
                        autocomplete="off"
                        aria-label="Request ID"
                        placeholder="Paste a request ID"
                    />
                </form>
                <ShareMenu />
                {status?.access === "token" && (
                    <button
                        type="button"
                        onClick={() => send("POST", "logout").finally(() => location.reload())}
                    >
                        Sign out
                    </button>
                )}
            </div>
        </>
    );
}

function Pages() {
    const view = useView();
    const { share } = useSession();
    const [crash, recover] = useErrorBoundary();
    const ids = view.params.getAll("request_id");
    const asked = view.choice("page", Object.keys(PAGES) as PageName[]);
    const page = asked === "request" && ids.length === 0 ? "requests" : asked;
    const { title, Page } = PAGES[page];
    const subject = page === "request" ? `${title} ${ids.join(", ")}` : title;

    useEffect(() => void (document.title = `${subject} · Flashlamp`), [subject]);
    useEffect(() => crash && recover(), [view]);

    const shareNote = share && (
        <span class="muted">
            A shared, read-only view from {formatMoment(share.created)}. It expires on{" "}
            {formatMoment(share.expires)}.
        </span>
    );
    return (
        <Frame controls={shareNote || <Controls page={page} />}>
            {crash ? <Failure error={crash} /> : <Page key={subject} />}
        </Frame>
    );
}

function App() {
    const status = useApi<Status>(IS_SHARED ? undefined : queryOf("status"), { isAside: true });
    const share = useApi<Share>(IS_SHARED ? queryOf("share") : undefined, { isAside: true });
    const { answer, error } = IS_SHARED ? share : status;
    const address = useMemo(() => collectorAddress(share.answer?.data.view), [share.answer]);
    const session = useMemo((): Session => {
        const skew = status.answer ? status.answer.data.now - Date.now() / 1000 : 0;
        return {
            status: status.answer?.data,
            share: share.answer?.data,
            now: () => share.answer?.data.created ?? Date.now() / 1000 + skew,
        };
    }, [answer]);

    if (IS_SHARED && statusOf(error) === 404)
        return (
            <Frame>
                <Notice title="This share link has expired or was revoked" />
            </Frame>
        );
    if (!answer)
        return <Frame>{error ? <Failure error={error} /> : <Notice kind="busy" title="Loading…" />}</Frame>;
    return (
        <SessionContext.Provider value={session}>
            <ViewProvider address={address}>
                <Pages />
            </ViewProvider>
        </SessionContext.Provider>
    );
}

render(<App />, document.getElementById("app") ?? document.body);
