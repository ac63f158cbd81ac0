// SPDX-License-Identifier: MIT
// The boxes that narrow the list of requests, and what their text means to the API.

import { ParamInput } from "../ui/controls";
import { type Changes, type View, useView } from "../ui/view";

const UNITS_MS: Record<string, number | undefined> = {
    "": 1,
    ms: 1,
    s: 1000,
    sec: 1000,
    m: 60_000,
    min: 60_000,
    h: 3600_000,
};
const MAX_DURATION_MS = 2 ** 32 - 1;

function parseDuration(text: string): string | undefined {
    const [, number, unit] = /^(?:>=?|≥)?\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)$/.exec(text.toLowerCase()) ?? [];

    // To a microsecond first, as 1.1 × 1000 is not quite 1100.
    const ms = Math.round(Number(number) * (UNITS_MS[unit] ?? NaN) * 1000) / 1000;
    return Number.isInteger(ms) && ms <= MAX_DURATION_MS ? String(ms) : undefined;
}

function parseStatuses(text: string): string | undefined {
    const statuses = text.toLowerCase().match(/[^\s,]+/g);
    return statuses?.every((status) => /^[1-9](\d\d|xx)$/.test(status)) ? statuses.join() : undefined;
}

interface Filter {
    param: string;
    label: string;
    placeholder: string;
    size?: number;
    /** The API's value for the text, if that is understood. */
    parse(text: string): string | undefined;
    expected?: string;
}

const FILTERS: Filter[] = [
    { param: "path", label: "Path contains", placeholder: "Path contains", parse: (text) => text },
    {
        param: "status",
        label: "Status",
        placeholder: "Status: 404, 5xx",
        size: 14,
        parse: parseStatuses,
        expected: "codes or classes, such as 503, 5xx or 500,503",
    },
    {
        param: "min_duration_ms",
        label: "Duration at least",
        placeholder: "At least: 250ms",
        size: 14,
        parse: parseDuration,
        expected: "a time in whole milliseconds, such as 250ms, 1.5s or 2min",
    },
];

const textOf = (view: View, { param }: Filter): string => view.get(param).trim();
const isUnderstood = (view: View, filter: Filter): boolean =>
    !textOf(view, filter) || filter.parse(textOf(view, filter)) !== undefined;

export const filterParams = (view: View): Changes =>
    Object.fromEntries(FILTERS.map((filter) => [filter.param, filter.parse(textOf(view, filter))]));

export const NO_FILTERS: Changes = Object.fromEntries(FILTERS.map(({ param }) => [param, undefined]));

export function FilterBoxes() {
    const view = useView();
    return (
        <>
            {FILTERS.map((filter) => (
                <ParamInput
                    param={filter.param}
                    size={filter.size}
                    placeholder={filter.placeholder}
                    aria-label={filter.label}
                    aria-invalid={!isUnderstood(view, filter)}
                />
            ))}
        </>
    );
}

export function FilterProblems() {
    const view = useView();
    return (
        <div role="status">
            {FILTERS.filter((filter) => !isUnderstood(view, filter)).map((filter) => (
                <p class="banner">
                    {filter.label}: “{textOf(view, filter)}” is not understood, so it filters nothing. Write{" "}
                    {filter.expected}.
                </p>
            ))}
        </div>
    );
}
