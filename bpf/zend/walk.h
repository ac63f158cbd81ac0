/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Walks the chain of zend_execute_data, leaf first. Every frame is read every time: a frame that looks
 * unchanged says nothing of its callers. */

#include "excerpt.h"
#include "function.h"

#define FRAME_BYTES (ZEND_EX_PREV + 8)

/* Hidden frames take a step and give nothing. */
#define MAX_WALK_STEPS (3 * MAX_STACK_DEPTH)

struct walk {
    __u64 next; /* the zend_execute_data to visit */
    __u64 previous;
    __u64 register_opline; /* of the leaf, which is ahead of the one saved in its frame; else 0 */
    __u64 flf_functions;
    __u64 checkpoint; /* for Brent's cycle detection */
    __u64 n_frames;
    __u64 last_id; /* of namer.out.origin, or FUNCTION_ID_UNKNOWN */

    /* Generators that `yield from` the running one, outermost first, in a ring. */
    __u64 generator;
    __u64 n_delegators;

    struct excerpt frames;
    struct namer namer;
    struct stack_event out;
    __u64 delegators[MAX_STACK_DEPTH];
};

INLINE enum step walk_push(struct walk *walk, __u64 function, __u32 line) {
    __u64 n = walk->n_frames;

    FORGET(n);
    if (n >= MAX_STACK_DEPTH) {
        walk->out.event.flags |= EVENT_TRUNCATED;
        return STEP_DONE;
    }
    walk->out.frames[n] = (struct event_frame){function, line};
    walk->n_frames = n + 1;
    return STEP_AGAIN;
}

/* Past something that makes no sense, no caller can be trusted. */
INLINE enum step walk_give_up(struct walk *walk) {
    walk_push(walk, FUNCTION_ID_UNKNOWN, 0);
    return STEP_DONE;
}

INLINE const void *walk_load_frame(struct walk *walk, __u64 address) {
    if (address % 8 != 0)
        return NULL;

    /* Callers lie just below. Stay on the frame's own page: the one before may not be mapped. */
    if (!excerpt_at(&walk->frames, address, FRAME_BYTES))
        excerpt_load(&walk->frames, address - address % PAGE_BYTES, address % PAGE_BYTES + FRAME_BYTES);
    return excerpt_at(&walk->frames, address, FRAME_BYTES);
}

/* The JIT does not always store the opline, and while an exception is thrown it points elsewhere. */
INLINE bool opline_is_inside(const struct function_origin *origin, __u64 opline) {
    __u64 offset = opline - origin->opcodes;

    return offset < (__u64)origin->n_opcodes * ZEND_OP_BYTES && offset % ZEND_OP_BYTES == 0;
}

/* Since 8.4 some built-ins are called with no frame; the instruction says which. */
INLINE void walk_push_frameless(struct walk *walk, __u32 index) {
    __u64 table = read_u64(walk->flf_functions);

    walk->last_id = FUNCTION_ID_UNKNOWN;
    if (function_read_origin(&walk->namer, read_u64(table + index * 8ULL)) == ORIGIN_READ &&
        walk->namer.out.origin.kind == FUNCTION_BUILTIN)
        walk_push(walk, function_identify(&walk->namer), 0);
}

INLINE __u64 call_site_key(const struct walk *walk, __u64 function, __u64 opline) {
    return mix(mix(walk->namer.shared_salt, function), opline);
}

/* The slow way, for a frame that the cache does not know. */
SUBPROGRAM int walk_read_frame(struct walk *walk, __u64 function, __u64 saved_opline) {
    if (!walk)
        return STEP_DONE;

    struct namer *namer = &walk->namer;
    const struct function_origin *origin = &namer->out.origin;

    /* The target stands still during a walk, so a recursive function is read once. */
    if (walk->last_id == FUNCTION_ID_UNKNOWN || origin->address != function) {
        int result = function_read_origin(namer, function);

        walk->last_id = FUNCTION_ID_UNKNOWN;
        if (result == ORIGIN_UNREADABLE && is_shared(namer, function))
            return walk_push(walk, function_defer(namer), 0);
        if (result != ORIGIN_READ)
            return walk_give_up(walk);
        if (origin->kind == FUNCTION_NONE)
            return STEP_AGAIN;
        walk->last_id = function_identify(namer);
    }

    __u64 id = walk->last_id, op[ZEND_OP_BYTES / 8] = {0};
    bool use_register = opline_is_inside(origin, walk->register_opline);
    __u64 opline = use_register ? walk->register_opline : saved_opline;

    if (!opline_is_inside(origin, opline))
        return walk_push(walk, id, 0);

    /* Closures and files are copied to the heap, but their instructions stay in opcache. Those are cached
     * under the function's ID in place of its address. */
    bool is_cacheable = id && !use_register && namer->is_immutable && is_shared(namer, opline);
    __u64 key = call_site_key(walk, is_shared(namer, function) ? function : id, opline);
    __u32 line;

    if (is_cacheable && !is_shared(namer, function) && cache_get(key, &line) == id)
        return walk_push(walk, id, line);
    if (target_read(op, sizeof(op), opline) < 0)
        return walk_push(walk, id, 0);

    __u8 opcode = U8_AT(op, ZEND_OP_OPCODE);

    line = U32_AT(op, ZEND_OP_LINENO);
    if (line < origin->line_start || line > origin->line_end)
        line = 0;

    if (walk->flf_functions && opcode >= namer->layout.first_frameless_opcode &&
        opcode <= namer->layout.last_frameless_opcode) {
        /* The handler saves the opline before it calls; until then we are only on the way there. */
        if (opline == saved_opline)
            walk_push_frameless(walk, U32_AT(op, ZEND_OP_EXTENDED_VALUE));
    } else if (is_cacheable) {
        cache_put(key, id, line);
    }
    return walk_push(walk, id, line);
}

static long walk_delegator_step(__u32 index, struct walk **context) {
    struct walk *walk = *context;
    __u64 frame = read_u64(walk->generator + walk->namer.layout.generator_execute_data);

    walk->generator = read_u64(walk->generator + walk->namer.layout.generator_node_parent);
    if (!walk->generator || frame == walk->previous) {
        walk->generator = 0; /* this is the running one, which the walk has just left */
        return STEP_DONE;
    }
    walk->delegators[walk->n_delegators++ % MAX_STACK_DEPTH] = frame;
    return STEP_AGAIN;
}

/* One placeholder frame stands for all the generators that delegate to the running one. */
SUBPROGRAM int walk_expand_placeholder(struct walk *walk, __u64 generator) {
    if (!walk)
        return STEP_DONE;

    walk->generator = generator;
    repeat(MAX_WALK_STEPS, walk_delegator_step, walk);
    return walk->generator ? walk_give_up(walk) : STEP_AGAIN;
}

INLINE bool walk_is_cycling(struct walk *walk, __u32 step) {
    if (walk->next == walk->checkpoint)
        return true;
    if ((step & (step + 1)) == 0)
        walk->checkpoint = walk->next;
    return false;
}

static long walk_step(__u32 index, struct walk **context) {
    struct walk *walk = *context;
    bool is_delegator = walk->n_delegators > 0;
    __u64 address = is_delegator ? walk->delegators[--walk->n_delegators % MAX_STACK_DEPTH] : walk->next;

    if (!is_delegator && !address)
        return STEP_DONE;
    if (!is_delegator && walk_is_cycling(walk, index)) {
        walk->n_frames = 0;
        return walk_give_up(walk);
    }

    const void *frame = walk_load_frame(walk, address);

    if (!frame || index == MAX_WALK_STEPS - 1)
        return walk_give_up(walk);

    __u64 function = U64_AT(frame, ZEND_EX_FUNC), opline = U64_AT(frame, ZEND_EX_OPLINE), id;
    __u32 line;

    if (!is_delegator)
        walk->next = U64_AT(frame, ZEND_EX_PREV);
    if (index > 0)
        walk->register_opline = 0;

    if (!function) {
        __u64 object = U64_AT(frame, ZEND_EX_THIS);

        /* A placeholder lies inside its generator. Before 8.1 a magic call, too, leaves a frame with no
         * function, and with its caller's $this. */
        if (is_delegator || address != object + walk->namer.layout.generator_execute_fake)
            return STEP_AGAIN;
        return walk_expand_placeholder(walk, object) ? STEP_DONE : STEP_AGAIN;
    }
    walk->previous = address;

    if (!walk->register_opline && is_shared(&walk->namer, function) &&
        (id = cache_get(call_site_key(walk, function, opline), &line)))
        return walk_push(walk, id, line);
    return walk_read_frame(walk, function, opline) ? STEP_DONE : STEP_AGAIN;
}

/* Fills walk->out, whose header the caller has set, and returns its size. */
SUBPROGRAM __u64 walk_stack(struct walk *walk, const struct process_state *process, __u64 leaf,
                            __u64 register_opline) {
    if (!walk || !process)
        return 0;

    walk->n_frames = 0;
    if (leaf && !process->is_verified) {
        walk_give_up(walk);
    } else if (leaf) {
        walk->next = leaf;
        walk->register_opline = register_opline;
        walk->flf_functions = process->php.symbols.flf_functions;
        walk->previous = walk->checkpoint = walk->last_id = walk->n_delegators = walk->frames.size = 0;
        namer_begin(&walk->namer, process, &walk->out.event);
        repeat(MAX_WALK_STEPS, walk_step, walk);
    }
    return sizeof(struct event) + walk->n_frames * sizeof(struct event_frame);
}
