// SPDX-License-Identifier: MIT
// What stands in for an answer that has not come: progress, the cause, or the request for a token.

import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Notice, onSubmit } from "../ui/controls";
import { IS_SHARED, type Loaded, refresh, send, statusOf } from "./client";

function Login() {
    const [problem, setProblem] = useState("");
    const input = useRef<HTMLInputElement>(null);
    const logIn = (token: string) =>
        send("POST", "login", { token }).then(refresh, (error: Error) => {
            setProblem(statusOf(error) === 401 ? "That is not the token." : error.message);
            input.current?.select();
        });

    useEffect(() => input.current?.focus(), []);
    return (
        <Notice title="This collector needs its read token">
            <p>You give it once in this browser, and then go on to the link that you opened.</p>
            <form class="row tight wide" onSubmit={onSubmit((field) => logIn(field("token").trim()))}>
                <input
                    ref={input}
                    class="grow"
                    name="token"
                    type="password"
                    aria-label="Read token"
                    autocomplete="current-password"
                    required
                />
                <button class="primary">Sign in</button>
            </form>
            <span class="worse" role="alert">
                {problem}
            </span>
        </Notice>
    );
}

const TITLES: Record<number, string | undefined> = {
    0: "The collector does not answer",
    400: "The collector does not understand this view",
    403: IS_SHARED ? "That is outside this shared view" : "The collector refuses this",
    422: "That is too much to ask at once",
};

export function Failure({ error }: { error: Error }) {
    const status = statusOf(error);
    if (status === 401) return <Login />;
    return (
        <Notice kind="error" title={TITLES[status ?? -1] ?? "This could not be loaded"}>
            <p>{error.message}</p>
            <button type="button" onClick={refresh}>
                Try again
            </button>
        </Notice>
    );
}

/** Shows `children` once every load has an answer, and dims them while newer ones are on their way. */
export function Await({ loads, children }: { loads: Loaded<unknown>[]; children: ComponentChildren }) {
    const error = loads.find((load) => load.error && !load.isLoading)?.error;

    if (error) return <Failure error={error} />;
    if (loads.some((load) => !load.answer)) return <Notice kind="busy" title="Loading…" />;
    return (
        <div class="loaded" aria-busy={loads.some((load) => load.isLoading)}>
            {children}
        </div>
    );
}
