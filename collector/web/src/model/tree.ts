// SPDX-License-Identifier: MIT
// The call tree. A node groups its stacks into children only when asked, so the cost follows what is drawn.

import { hashStep } from "./names";
import { type Func, type Stacks, Tally } from "./stacks";

export class TreeNode {
    readonly total = new Tally();
    readonly depth: number;
    private readonly pathHash: number;
    private members: number[] = [];
    private grouped?: TreeNode[];

    private constructor(
        private readonly stacks: Stacks,
        private readonly isReversed: boolean,
        readonly parent?: TreeNode,
        readonly func?: Func,
    ) {
        this.depth = parent ? parent.depth + 1 : 0;
        this.pathHash = parent && func ? hashStep(parent.pathHash, func.hash) : 0;
    }

    static root(stacks: Stacks, isReversed: boolean): TreeNode {
        const root = new TreeNode(stacks, isReversed);
        for (let stack = 0; stack < stacks.size; stack++) root.add(stack);
        return root;
    }

    /** Names the same call path in any profile, in few enough characters for a link. Empty for the root. */
    get key(): string {
        return this.parent ? `${this.depth}-${this.pathHash.toString(36)}` : "";
    }

    /** In order of name, so that a frame stays where it was when the data changes. */
    get children(): TreeNode[] {
        if (this.grouped) return this.grouped;

        const byFunction = new Map<Func, TreeNode>();
        for (const stack of this.members) {
            const func = this.functionAt(stack, this.depth);
            if (!func) continue;
            let child = byFunction.get(func);
            if (!child)
                byFunction.set(func, (child = new TreeNode(this.stacks, this.isReversed, this, func)));
            child.add(stack);
        }
        this.members = [];
        this.grouped = [...byFunction]
            .sort(([a], [b]) => (a.name < b.name ? -1 : 1))
            .map(([, child]) => child);
        return this.grouped;
    }

    /** The node below this root that has `key`. */
    find(key: string): TreeNode | undefined {
        if (!key) return this;
        const [depthText, hashText] = key.split("-");
        const depth = Number(depthText);
        const wanted = parseInt(hashText, 36);
        const { starts } = this.stacks;

        for (let stack = 0; stack < this.stacks.size; stack++) {
            if (!(starts[stack + 1] - starts[stack] >= depth)) continue;
            let hash = 0;
            for (let i = 0; i < depth; i++) hash = hashStep(hash, this.functionAt(stack, i)?.hash ?? 0);
            if (hash === wanted) return this.descend(stack, depth);
        }
        return undefined;
    }

    private descend(stack: number, depth: number): TreeNode | undefined {
        if (this.depth >= depth) return this;
        const func = this.functionAt(stack, this.depth);
        return this.children.find((child) => child.func === func)?.descend(stack, depth);
    }

    private add(stack: number): void {
        this.members.push(stack);
        this.total.add(this.stacks, stack);
    }

    private functionAt(stack: number, depth: number): Func | undefined {
        const { starts, functions, frameFunction } = this.stacks;
        if (depth >= starts[stack + 1] - starts[stack]) return undefined;
        return functions[
            frameFunction[this.isReversed ? starts[stack + 1] - 1 - depth : starts[stack] + depth]
        ];
    }
}
