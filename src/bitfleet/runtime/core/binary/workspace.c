/* The memory of a binary body. */
#include "binary/strips.h"

/* Smaller images are not worth sharing between threads. */
enum { LEAST_SHARED_PIXELS = 64 * 64 };

static void reserve_blocks(bf_runtime *runtime) {
    bf_geometry *geometry = &runtime->geometry;
    bf_block *blocks = bf_reserve(runtime, BF_BUFFERS, (uint64_t)geometry->block_count * sizeof(bf_block));
    uint64_t prepared_bytes = 0;
    for (int index = 0; index < geometry->block_count; index++) {
        bf_block block = bf_block_at(runtime->shape, geometry, index);
        if (blocks) blocks[index] = block;
        if (runtime->kernel_set->prepared_bytes)
            prepared_bytes += runtime->kernel_set->prepared_bytes(&block);
    }
    geometry->blocks = blocks;
    runtime->workspace.prepared_weights = bf_reserve(runtime, BF_WEIGHTS, prepared_bytes);
}

/* The most that any layer asks of each buffer, in bytes. */
typedef struct needs {
    uint64_t values[2], bits[2], scratch, values_and_scratch;
} needs;

static void raise_to(uint64_t *most, uint64_t bytes) {
    if (bytes > *most) *most = bytes;
}

static void add_layer_needs(needs *most, int buffer, uint64_t floats, uint64_t scratch) {
    raise_to(&most->values[buffer], floats * sizeof(float));
    raise_to(&most->scratch, scratch);
    raise_to(&most->values_and_scratch, floats * sizeof(float) + scratch);
}

static void add_block_needs(const bf_runtime *runtime, const bf_block *block, int index, int buffer,
                            needs *most) {
    const bf_kernel_set *set = runtime->kernel_set;
    int rows = bf_strip_rows(set, block->out);
    uint64_t scratch = set->scratch_bytes ? set->scratch_bytes(block, rows) : 0;
    uint64_t aside = (uint64_t)(bf_finished_rows(set, block, rows) * block->out.width * block->in.channels);
    if (!bf_keeps_shape(block)) raise_to(&scratch, aside * sizeof(float));
    uint64_t floats = runtime->workspace.workers == 1 ? bf_live_floats(block) : bf_map_size(block->out);
    add_layer_needs(most, buffer, floats, bf_sums_bytes(set, block) + scratch);
    raise_to(&most->bits[index % 2],
             (uint64_t)block->groups * bf_plane_words(block) * sizeof(uint32_t) + BF_BITS_SLACK_BYTES);
}

static int moment_floats(const bf_runtime *runtime, bf_map map) {
    return 2 * bf_band_count(runtime, map) * map.channels;
}

static void reserve_workspace(bf_runtime *runtime) {
    const bf_geometry *geometry = &runtime->geometry;
    const bf_stem *stem = &geometry->stem;
    bf_workspace *space = &runtime->workspace;
    space->is_banded = stem->in.height * stem->in.width >= LEAST_SHARED_PIXELS;
    space->workers = space->is_banded ? (int)runtime->config.threads : 1;
    space->moment_floats = moment_floats(runtime, stem->out);

    /* Layers with many channels have few pixels, so their scratch fits where earlier activations lay.
     * The backward pass keeps a gradient there. */
    space->borrows_values = space->workers == 1 && runtime->memory.trained_blocks == 0;
    needs most = {0};
    add_layer_needs(&most, 0, bf_map_size(stem->out), bf_stem_scratch_bytes(runtime->kernel_set, stem));
    for (int index = 0, buffer = 0; index < geometry->block_count; index++) {
        bf_block block = bf_block_at(runtime->shape, geometry, index);
        if (space->workers > 1 && !bf_keeps_shape(&block)) buffer = !buffer;
        add_block_needs(runtime, &block, index, buffer, &most);
        space->moment_floats = bf_max(space->moment_floats, moment_floats(runtime, block.out));
    }

    space->values_bytes = (size_t)most.values[0];
    if (space->borrows_values) most.values[0] = most.values_and_scratch, most.scratch = 0;
    /* Between passes it holds a class's tables. */
    raise_to(&most.values[0], 2 * (uint64_t)runtime->taps.channels * sizeof(float));
    for (int i = 0; i < 2; i++) {
        space->values[i] = bf_reserve(runtime, BF_ACTIVATIONS, most.values[i]);
        space->bits[i] = bf_reserve(runtime, BF_ACTIVATIONS, most.bits[i]);
    }
    space->worker_bytes = (size_t)bf_aligned(most.scratch);
    space->scratch = bf_reserve(runtime, BF_ACTIVATIONS, (uint64_t)space->workers * space->worker_bytes);
    space->moments = bf_reserve(runtime, BF_BUFFERS, 2 * (uint64_t)space->moment_floats * sizeof(float));
}

void bf_plan_binary_body(bf_runtime *runtime) {
    reserve_blocks(runtime);
    runtime->scale = bf_reserve_floats(runtime, BF_WEIGHTS, (uint64_t)bf_channel_count(runtime));
    runtime->shift = bf_reserve_floats(runtime, BF_WEIGHTS, (uint64_t)bf_channel_count(runtime));
    reserve_workspace(runtime);
    runtime->pooled = bf_reserve_floats(runtime, BF_ACTIVATIONS, (uint64_t)runtime->geometry.features);
}

void bf_prepare_binary_body(bf_runtime *runtime) {
    for (int block = 0; runtime->kernels->prepare && block < runtime->geometry.block_count; block++)
        runtime->kernels->prepare(&runtime->geometry.blocks[block], bf_block_weights(runtime, block),
                                  runtime->workspace.prepared_weights + bf_prepared_start(runtime, block));
}
