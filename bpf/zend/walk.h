/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Walks the chain of zend_execute_data, leaf first. Every frame is read every time: a frame that looks
 * unchanged says nothing of its callers. */

#include "excerpt.h"
#include "function.h"

#define FRAME_BYTES (ZEND_EX_PREV + 8)

/* Hidden frames take a step and give nothing. */
#define MAX_WALK_STEPS (3 * MAX_STACK_DEPTH)
#define MAX_RUN_FRAMES 40

struct walk {
    __u64 next; /* the zend_execute_data to visit */
    __u64 previous;
    __u64 last_link;       /* the frame that led to `next` */
    __u64 register_opline; /* of the leaf, which is ahead of the one saved in its frame; else 0 */
    __u64 flf_functions;
    __u64 checkpoint; /* for Brent's cycle detection */
    __u32 n_jumps;
    __u32 has_cached_file;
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

/* A file's function is copied to the heap at each include. But its frame says that it is a file's, and has an
 * opline of its own from the start, so an opline in opcache tells which file it is. */
#define ANY_FILE 2

/* What a frame is cached under, beside its opline; 0 if its function has to be read. */
INLINE __u64 walk_site_of(const struct walk *walk, const void *frame) {
    __u64 function = U64_AT(frame, ZEND_EX_FUNC);

    if (function && U32_AT(frame, ZEND_EX_CALL_INFO) & ZEND_EX_IS_FILE)
        return is_shared(&walk->namer, U64_AT(frame, ZEND_EX_OPLINE)) ? ANY_FILE : 0;
    return is_shared(&walk->namer, function) ? function : 0;
}

INLINE __u64 call_site_key(const struct walk *walk, __u64 site, __u64 opline) {
    return mix(walk->namer.shared_salt + site * 0x2545f4914f6cdd1dULL, opline);
}

/* The frame's ID, or FUNCTION_ID_UNKNOWN. */
INLINE __u64 walk_cached(struct walk *walk, const void *frame, __u32 *ret_line) {
    __u64 site = walk_site_of(walk, frame);
    __u64 id = site ? cache_get(call_site_key(walk, site, U64_AT(frame, ZEND_EX_OPLINE)), ret_line) : 0;

    if (site == ANY_FILE && id)
        walk->has_cached_file = true;
    return id;
}

/* The slow way, for a frame that the cache does not know. */
SUBPROGRAM int walk_read_frame(struct walk *walk, __u64 function, __u64 saved_opline, __u64 site) {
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

    /* A closure is copied to the heap, but its instructions stay in opcache. They are cached under its ID. */
    bool is_cacheable = id && !use_register && namer->is_immutable && is_shared(namer, opline) &&
                        (site != ANY_FILE || origin->kind == FUNCTION_FILE);
    __u64 key = call_site_key(walk, site ? site : id, opline);
    __u32 line;

    if (is_cacheable && !site && cache_get(key, &line) == id)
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

/* Callers lie below their callees, so every cycle has a jump upwards. Brent's method looks at those alone. */
INLINE bool walk_is_cycling(struct walk *walk) {
    __u32 n = walk->n_jumps;

    if (walk->next < walk->last_link)
        return false;
    if (walk->next == walk->checkpoint)
        return true;
    if ((n & (n + 1)) == 0)
        walk->checkpoint = walk->next;
    walk->n_jumps = n + 1;
    return false;
}

/* The quick way: takes frames for as long as they lie below each other in the excerpt, and are cached. */
SUBPROGRAM int walk_known_frames(struct walk *walk) {
    if (!walk)
        return 0;

    /* The last link is a frame of the excerpt, so all of any frame below it is there too. */
    __u64 start = walk->frames.start, offset = walk->next - start;
    __u64 last = at_most(walk->last_link - start, EXCERPT_BYTES), n = walk->n_frames;

    if (n > MAX_STACK_DEPTH - MAX_RUN_FRAMES)
        return 0;

    struct event_frame *out = walk->out.frames + n;
    __u32 i, line;

    for (i = 0; i < MAX_RUN_FRAMES && offset < last && offset % 8 == 0; i++) {
        const void *frame = (const char *)walk->frames.words + offset;
        __u64 id = walk_cached(walk, frame, &line);

        if (!id)
            break;
        out[i] = (struct event_frame){id, line};
        last = offset;
        offset = U64_AT(frame, ZEND_EX_PREV) - start;
    }
    if (i > 0) {
        walk->next = start + offset;
        walk->previous = walk->last_link = start + last;
        walk->n_frames = n + i;
    }
    return 0;
}

/* One frame of any kind. */
INLINE enum step walk_frame(struct walk *walk, __u64 address, const void *frame, bool is_delegator) {
    __u64 function = U64_AT(frame, ZEND_EX_FUNC), opline = U64_AT(frame, ZEND_EX_OPLINE), id;
    __u32 line;

    if (!function) {
        __u64 object = U64_AT(frame, ZEND_EX_THIS);

        /* A placeholder lies inside its generator. Before 8.1 a magic call, too, leaves a frame with no
         * function, and with its caller's $this. */
        if (is_delegator || address != object + walk->namer.layout.generator_execute_fake)
            return STEP_AGAIN;
        return walk_expand_placeholder(walk, object) ? STEP_DONE : STEP_AGAIN;
    }
    walk->previous = address;

    if (!walk->register_opline && (id = walk_cached(walk, frame, &line)))
        return walk_push(walk, id, line);
    return walk_read_frame(walk, function, opline, walk_site_of(walk, frame)) ? STEP_DONE : STEP_AGAIN;
}

static long walk_step(__u32 index, struct walk **context) {
    struct walk *walk = *context;
    bool is_delegator = walk->n_delegators > 0;
    __u64 address = is_delegator ? walk->delegators[--walk->n_delegators % MAX_STACK_DEPTH] : walk->next;

    if (!is_delegator && walk_is_cycling(walk)) {
        walk->n_frames = 0;
        return walk_give_up(walk);
    }

    const void *frame = walk_load_frame(walk, address);

    if (!frame || index == MAX_WALK_STEPS - 1)
        return walk_give_up(walk);
    if (!is_delegator) {
        walk->last_link = address;
        walk->next = U64_AT(frame, ZEND_EX_PREV);
    }
    if (walk_frame(walk, address, frame, is_delegator) == STEP_DONE)
        return STEP_DONE;

    walk->register_opline = 0;
    if (walk->n_delegators > 0)
        return STEP_AGAIN;
    if (walk->next && !is_delegator)
        walk_known_frames(walk);
    return walk->next ? STEP_AGAIN : STEP_DONE;
}

/* Fills walk->out, whose header the caller has set, and returns its size. */
SUBPROGRAM __u64 walk_stack(struct walk *walk, struct process_state *process, __u64 leaf,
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
        walk->previous = walk->last_link = walk->checkpoint = walk->last_id = 0;
        walk->n_delegators = walk->frames.size = walk->n_jumps = walk->has_cached_file = 0;
        namer_begin(&walk->namer, process, &walk->out.event);
        repeat(MAX_WALK_STEPS, walk_step, walk);

        /* A request that has had a file from opcache holds a lock to its end, and a restart waits for that.
         */
        if (walk->has_cached_file && process->request.time_limit == LIMIT_IN_FORCE)
            process->request.held_opcache = walk->namer.out.opcache_restarts + 1;
    }
    return sizeof(struct event) + walk->n_frames * sizeof(struct event_frame);
}
