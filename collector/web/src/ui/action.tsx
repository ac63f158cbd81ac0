// SPDX-License-Identifier: MIT
// Buttons whose work takes time and can fail.

import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";

export interface Action {
    isRunning: boolean;
    /** Why the last run failed, or "". */
    problem: string;
    /** Does nothing while an earlier run is under way. */
    start(run: () => Promise<unknown>): void;
}

export function useAction(): Action {
    const [state, setState] = useState({ isRunning: false, problem: "" });

    // Two clicks can come before the next render.
    const isRunning = useRef(false);
    const change = (next: typeof state) => {
        isRunning.current = next.isRunning;
        setState(next);
    };

    return {
        ...state,
        start(run) {
            if (isRunning.current) return;
            change({ isRunning: true, problem: "" });
            run().then(
                () => change({ isRunning: false, problem: "" }),
                (error: Error) => change({ isRunning: false, problem: error.message }),
            );
        },
    };
}

type Props = { action: Action; run: () => Promise<unknown> } & JSX.ButtonHTMLAttributes<HTMLButtonElement>;

/** Ignores the second half of a double click, which may have been aimed at a button that has since gone. */
export function ActionButton({ action, run, ...attributes }: Props) {
    return (
        <button
            type="button"
            aria-disabled={action.isRunning}
            onClick={(event) => event.detail <= 1 && action.start(run)}
            {...attributes}
        />
    );
}
