// SPDX-License-Identifier: MIT
// The part of d3-flame-graph that we use. The package has no types.

declare module "d3-flame-graph" {
    export interface Placed<Datum> {
        data: Datum;
        x0: number;
        x1: number;
    }

    interface Chart<Datum> {
        (selection: unknown): void;
        width(pixels: number): this;
        height(pixels: number): this;
        cellHeight(pixels: number): this;
        inverted(isRootAtTop: boolean): this;
        transitionDuration(ms: number): this;
        tooltip(tooltip: (() => void) & { show(): void; hide(): void }): this;
        setColorMapper(colour: (frame: Placed<Datum>) => string): this;
    }

    export default function flamegraph<Datum>(): Chart<Datum>;
}
