/* SPDX-License-Identifier: MIT */
#include "base/clock.h"
#include "base/gzip.h"
#include "profile/pprof.h"
#include "profile/pprof_builder.h"

static const struct pprof_type types_by_clock[][2] = {
    [PROFILE_CLOCK_CPU] = {{"samples", "count"}, {"cpu", "nanoseconds"}},
    [PROFILE_CLOCK_WALL] = {{"waits", "count"}, {"wall", "nanoseconds"}},
};

/* Samples with one label set share its messages; `built` holds them by ID. */
static int add_labels(struct pprof_builder *builder, uint32_t id, Pprof__Label ***built,
                      Pprof__Sample *sample) {
    const struct label *labels = profile_labels(builder->profile, id, &sample->n_label);

    sample->label = built[id];
    if (sample->label)
        return 0;

    sample->label = built[id] = message_array(&builder->arena, &pprof__label__descriptor, sample->n_label);
    if (!sample->label)
        return -ENOMEM;
    for (size_t i = 0; i < sample->n_label; i++) {
        sample->label[i]->key = pprof_builder_string(builder, labels[i].key);
        sample->label[i]->str = pprof_builder_string(builder, labels[i].value);
        if (sample->label[i]->key < 0 || sample->label[i]->str < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_comment(struct pprof_builder *builder) {
    const char *comment = profile_comment(builder->profile);
    int index;

    if (!*comment)
        return 0;
    index = pprof_builder_string(builder, (uint32_t)profile_find_string(builder->profile, comment));
    builder->message.comment = ARENA_ARRAY(&builder->arena, int64_t, 1);
    if (index < 0 || !builder->message.comment)
        return -ENOMEM;
    builder->message.comment[builder->message.n_comment++] = index;
    return 0;
}

static int build(struct pprof_builder *builder, enum profile_clock clock,
                 const struct pprof_options *options) {
    const struct profile *profile = builder->profile;
    AUTO_FREE Pprof__Label ***labels = calloc(profile_sizes(profile).n_label_sets, sizeof(*labels));
    bool counts_only = profile_times(profile)->counts_only;
    size_t first_type = options->time_only && !counts_only, end;
    const struct sample *samples = profile_samples(profile, &end);
    size_t first = MIN(options->first_sample, end);
    int r;

    if (!labels)
        return -ENOMEM;
    if (options->n_samples > 0 && options->n_samples < end - first)
        end = first + options->n_samples;

    r = pprof_builder_start(builder, types_by_clock[counts_only ? PROFILE_CLOCK_CPU : clock] + first_type,
                            counts_only ? 1 : 2 - first_type, end - first);
    for (size_t i = first; r >= 0 && i < end; i++) {
        const struct weight *weight = &samples[i].weight;
        uint64_t time_ns = weight_ns(weight, clock);
        uint64_t count = clock == PROFILE_CLOCK_CPU ? weight->n_ticks : weight->n_waits;
        int64_t values[] = {(int64_t)(counts_only ? time_ns / NS_PER_US : count), (int64_t)time_ns};

        if (time_ns == 0)
            continue;
        r = pprof_builder_sample(builder, samples[i].stack, values + first_type);
        if (r >= 0)
            r = add_labels(builder, samples[i].labels, labels, builder->message.sample[r]);
    }
    if (r >= 0)
        r = add_comment(builder);
    return r < 0 ? r : pprof_builder_finish(builder);
}

int pprof_write_with(const struct profile *profile, enum profile_clock clock,
                     const struct pprof_options *options, struct buffer *out) {
    CLEANUP(pprof_builder_done) struct pprof_builder builder = {.profile = profile};
    CLEANUP(buffer_done) struct buffer packed = {0};
    int r;

    r = build(&builder, clock, options);
    if (r >= 0)
        r = message_pack(&builder.message.base, options->uncompressed ? out : &packed);
    if (r < 0 || options->uncompressed)
        return r;
    return gzip_compress(packed.data, packed.size, GZIP_FAST, out);
}

int pprof_write(const struct profile *profile, enum profile_clock clock, struct buffer *out) {
    return pprof_write_with(profile, clock, &(struct pprof_options){0}, out);
}
