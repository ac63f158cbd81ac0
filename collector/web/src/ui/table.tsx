// SPDX-License-Identifier: MIT
// A table whose order is part of the view.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatCount } from "./format";
import { Link, type View, useView } from "./view";

export interface Column<Row> {
    title: ComponentChildren;
    hint?: string;
    class?: string;
    cell: (row: Row) => ComponentChildren;
    /** The value of the `sort` parameter, if the column can be sorted by. */
    sort?: string;
    /** What to sort by, unless the rows arrive sorted. */
    value?: (row: Row) => number | string;
}

export type Order = { sort: string; order: "asc" | "desc" };

export function orderOf<Row>(view: View, columns: Column<Row>[], defaultSort: string): Order {
    return {
        sort: view.choice("sort", [defaultSort, ...columns.flatMap((column) => column.sort ?? [])]),
        order: view.choice("order", ["desc", "asc"]),
    };
}

interface TableProps<Row> {
    label: string;
    columns: Column<Row>[];
    rows: Row[];
    order?: Order;
    isSelected?: (row: Row) => boolean;
    pageSize?: number;
}

const GROWTH = 3;

export function Table<Row>({ label, columns, rows, order, isSelected, pageSize = 100 }: TableProps<Row>) {
    const [limit, setLimit] = useState(pageSize);
    const body = useRef<HTMLTableSectionElement>(null);

    // The button moves past the new rows or goes away, so the keyboard carries on from the first of them.
    useLayoutEffect(() => {
        const firstNew = limit > pageSize ? body.current?.rows[limit / GROWTH] : undefined;
        firstNew?.setAttribute("tabindex", "-1");
        firstNew?.focus({ preventScroll: true });
    }, [limit]);

    return (
        <>
            <table aria-label={label}>
                <thead>
                    <tr>
                        {columns.map((column) => (
                            <Heading column={column} order={order} />
                        ))}
                    </tr>
                </thead>
                <tbody ref={body}>
                    {rows.slice(0, limit).map((row) => (
                        <tr class={isSelected?.(row) ? "selected" : undefined}>
                            {columns.map((column) => (
                                <td class={column.class}>{column.cell(row)}</td>
                            ))}
                        </tr>
                    ))}
                </tbody>
            </table>
            {rows.length > limit && (
                <button type="button" class="more" onClick={() => setLimit(limit * GROWTH)}>
                    Show more ({formatCount(rows.length - limit)} left)
                </button>
            )}
        </>
    );
}

function Heading<Row>({ column, order }: { column: Column<Row>; order?: Order }) {
    const current = order && column.sort === order.sort ? order.order : undefined;
    const first = column.sort === "name" ? "asc" : "desc";
    const next = current ? (current === "asc" ? "desc" : "asc") : first;

    return (
        <th
            scope="col"
            class={column.class}
            title={column.hint}
            aria-sort={current && (`${current}ending` as const)}
        >
            {order && column.sort ? (
                <Link to={{ sort: column.sort, order: next }}>{column.title}</Link>
            ) : (
                column.title
            )}
        </th>
    );
}

export function SortedTable<Row>({ defaultSort, ...props }: TableProps<Row> & { defaultSort: string }) {
    const order = orderOf(useView(), props.columns, defaultSort);
    const rows = useMemo(() => {
        const value = props.columns.find((column) => column.sort === order.sort)?.value ?? (() => 0);
        const sign = order.order === "asc" ? 1 : -1;
        return props.rows
            .map((row) => ({ row, key: value(row) }))
            .sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : 0))
            .map(({ row }) => row);
    }, [props.rows, order.sort, order.order]);

    return <Table {...props} rows={rows} order={order} />;
}

/** Text with a bar under it that is `share` of the cell. */
export function Meter({
    share,
    tone,
    children,
}: {
    share: number;
    tone?: string;
    children: ComponentChildren;
}) {
    return (
        <span class={`meter ${tone ?? ""}`} style={{ "--share": `${Math.min(100, 100 * share || 0)}%` }}>
            {children}
        </span>
    );
}
