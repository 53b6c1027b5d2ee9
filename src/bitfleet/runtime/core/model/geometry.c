/* Checks a shape against the limits, and lays out its layers and its file. */
#include "model/geometry.h"

enum { MAX_SIDE = 1024, MAX_WIDTH = 4096, MAX_CLASSES = 32768, MAX_STEM_KERNEL = 16 };
enum { MAX_EXTERNAL_SIDE = 16384, MAX_EXTERNAL_WIDTH = 65536 };
/* Tensors start at a multiple of this, so that vector loads need not straddle cache lines. */
enum { TENSOR_ALIGNMENT = 32 };
_Static_assert(BF_PREFACE_BYTES % TENSOR_ALIGNMENT == 0, "earlier versions differ from this one by the preface alone");

static int within(uint32_t value, uint32_t low, uint32_t high) { return value >= low && value <= high; }

static int whole_words(uint32_t channels, uint32_t groups) {
    return within(channels, 1, MAX_WIDTH) && channels % (groups * BF_WORD_BITS) == 0;
}

static int ends_are_valid(const bf_shape *shape) {
    return within(shape->height, 1, MAX_SIDE) && within(shape->width, 1, MAX_SIDE) &&
           within(shape->channels, 1, BF_MAX_IMAGE_CHANNELS) && within(shape->classes, 1, MAX_CLASSES) &&
           whole_words(shape->stem_width, 1) && within(shape->stem_kernel, 1, MAX_STEM_KERNEL) &&
           within(shape->stem_stride, 1, shape->stem_kernel) && within(shape->adapter_rank, 1, BF_MAX_RANK) &&
           within(shape->block_count, 1, BF_MAX_BLOCKS) &&
           shape->prior_norm_count <= 2 * shape->block_count + 2 && shape->prior_norm_count % 2 == 0;
}

static int block_is_valid(bf_block_shape block, uint32_t in_channels) {
    return (block.kernel == 1 || block.kernel == 3 || block.kernel == 5) && within(block.stride, 1, 2) &&
           within(block.groups, 1, MAX_WIDTH / BF_WORD_BITS) && whole_words(in_channels, block.groups) &&
           whole_words(block.width, block.groups) &&
           in_channels / block.groups * block.kernel * block.kernel <= INT16_MAX;
}

static int measure_stem(const bf_shape *shape, bf_stem *stem) {
    stem->in = (bf_map){(int)shape->height, (int)shape->width, (int)shape->channels};
    stem->kernel = (int)shape->stem_kernel;
    stem->stride = (int)shape->stem_stride;
    stem->padding = (stem->kernel - stem->stride + 1) / 2;
    int spare_rows = stem->in.height + 2 * stem->padding - stem->kernel;
    int spare_columns = stem->in.width + 2 * stem->padding - stem->kernel;
    stem->out =
        (bf_map){spare_rows / stem->stride + 1, spare_columns / stem->stride + 1, (int)shape->stem_width};
    return spare_rows >= 0 && spare_columns >= 0;
}

static int map_fits(bf_map map) {
    return (uint64_t)map.height * bf_row_size(map) * sizeof(float) <= BF_MAX_BYTES;
}

static uint32_t place(uint64_t *end, uint64_t words) {
    uint64_t start = *end;
    *end += (4 * words + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
    return (uint32_t)start;
}

static uint64_t words_of(uint32_t bytes) { return ((uint64_t)bytes + 3) / 4; }

uint64_t bf_recogniser_floats(const bf_shape *shape, const bf_geometry *geometry) {
    if (shape->prior_norm_count == 0) return 0;
    return BF_THRESHOLD_FLOATS + BF_RULE_SIGNATURE * (1 + 2 * (uint64_t)shape->stem_width) +
           (uint64_t)geometry->norm_start[shape->prior_norm_count] / 2 + shape->classes;
}

static bf_status lay_out(const bf_shape *shape, bf_geometry *geometry, int slopes, uint64_t body_words) {
    bf_layout *layout = &geometry->layout;
    uint64_t channels = (uint64_t)geometry->norm_start[geometry->norm_count];
    uint64_t prior_channels =
        (uint64_t)geometry->norm_start[shape->prior_norm_count] / (shape->is_version_1 ? 1 : 2);
    uint64_t classes = shape->classes, features = (uint64_t)geometry->features;
    uint64_t taps = shape->stem_kernel * shape->stem_kernel * shape->channels;
    uint64_t statistics = shape->body == BF_BODY_BINARY ? channels : prior_channels, end = 0;
    place(&end, (BF_ENVELOPE_BYTES + BF_PREFACE_BYTES + offsetof(bf_shape, blocks)) / 4 + 4 * shape->block_count);
    layout->stem_weights = place(&end, taps * shape->stem_width);
    layout->gamma = place(&end, channels);
    layout->beta = place(&end, channels);
    layout->mean = place(&end, statistics);
    layout->slopes = place(&end, (uint64_t)slopes);
    layout->head_weights = place(&end, classes * features);
    layout->head_bias = place(&end, classes);
    layout->adapter_up = place(&end, classes * shape->adapter_rank);
    layout->adapter_down = place(&end, shape->adapter_rank * features);
    layout->class_mean = place(&end, classes * prior_channels);
    layout->recogniser = place(&end, shape->is_version_1 ? 0 : bf_recogniser_floats(shape, geometry));
    layout->variance = place(&end, statistics);
    layout->class_square = place(&end, classes * prior_channels);
    layout->spread = place(&end, prior_channels);
    layout->body = place(&end, body_words);
    layout->lessons = place(&end, words_of(shape->lesson_bytes));
    layout->text = place(&end, 0);
    return end <= BF_MAX_BYTES ? BF_OK : BF_TOO_LARGE;
}

static bf_block block_after(const bf_block *previous, bf_block_shape given) {
    bf_map in = previous->out;
    int stride = (int)given.stride;
    bf_map out = {(in.height + stride - 1) / stride, (in.width + stride - 1) / stride, (int)given.width};
    int weights = previous->first_word + in.channels * bf_filter_words(previous);
    return (bf_block){
        in, out, (int)given.kernel, (int)given.groups, stride, weights, previous->first_slope + in.channels};
}

/* The stem as a block without binary weights or slopes, for the first real one to follow. */
static bf_block before_first(const bf_stem *stem) {
    return (bf_block){.out = stem->out, .groups = 1, .first_slope = -stem->out.channels};
}

bf_block bf_block_at(const bf_shape *shape, const bf_geometry *geometry, int index) {
    bf_block block = before_first(&geometry->stem);
    for (int i = 0; i <= index; i++) block = block_after(&block, shape->blocks[i]);
    return block;
}

static bf_status measure_binary(const bf_shape *shape, bf_geometry *geometry) {
    if (!ends_are_valid(shape) || !measure_stem(shape, &geometry->stem)) return BF_BAD_SHAPE;
    bf_block block = before_first(&geometry->stem);
    if (!map_fits(block.out)) return BF_TOO_LARGE;
    int *start = geometry->norm_start;
    start[0] = 0;
    start[1] = block.out.channels;
    for (int index = 0; index < geometry->block_count; index++) {
        if (!block_is_valid(shape->blocks[index], (uint32_t)block.out.channels)) return BF_BAD_SHAPE;
        block = block_after(&block, shape->blocks[index]);
        if (!map_fits(block.out)) return BF_TOO_LARGE;
        start[2 + 2 * index] = start[1 + 2 * index] + block.in.channels;
        start[3 + 2 * index] = start[2 + 2 * index] + block.out.channels;
    }
    int channels = block.out.channels;
    geometry->norm_count = 2 * geometry->block_count + 2;
    geometry->features = channels;
    start[geometry->norm_count] = start[geometry->norm_count - 1] + channels;
    return lay_out(shape, geometry, block.first_slope + channels,
                   (uint64_t)(block.first_word + channels * bf_filter_words(&block)));
}

static bf_status measure_taps(const bf_shape *shape, bf_geometry *geometry) {
    if (!within(shape->height, 1, MAX_EXTERNAL_SIDE) || !within(shape->width, 1, MAX_EXTERNAL_SIDE) ||
        !within(shape->channels, 1, BF_MAX_IMAGE_CHANNELS) || !within(shape->classes, 1, MAX_CLASSES) ||
        !within(shape->features, 1, MAX_EXTERNAL_WIDTH) || shape->prior_norm_count != 2 * shape->block_count + 2 ||
        shape->stem_kernel || shape->adapter_rank || shape->is_version_1)
        return BF_BAD_SHAPE;
    int *start = geometry->norm_start;
    start[0] = 0;
    for (uint32_t tap = 0; tap <= shape->block_count; tap++, start += 2) {
        uint32_t width = tap == 0 ? shape->stem_width : shape->blocks[tap - 1].width;
        if (!within(width, 1, MAX_EXTERNAL_WIDTH)) return BF_BAD_SHAPE;
        start[1] = start[0] + (int)width;
        start[2] = start[1] + (int)width;
    }
    geometry->stem = (bf_stem){.in = {(int)shape->height, (int)shape->width, (int)shape->channels}};
    geometry->norm_count = 0;
    geometry->features = (int)shape->features;
    return lay_out(shape, geometry, 0, words_of(shape->body_bytes));
}

bf_status bf_measure_shape(const bf_shape *shape, bf_geometry *geometry) {
    if (shape->body >= BF_BODY_COUNT || shape->fit > BF_FIT_WHOLE || shape->is_version_1 > 1 ||
        shape->block_count > BF_MAX_BLOCKS)
        return BF_BAD_SHAPE;
    geometry->blocks = NULL;
    geometry->block_count = (int)shape->block_count;
    geometry->classes = (int)shape->classes;
    return (shape->body == BF_BODY_BINARY ? measure_binary : measure_taps)(shape, geometry);
}

bf_status bf_model_layout(const bf_shape *shape, bf_layout *layout) {
    if (!shape || !layout) return BF_BAD_ARGUMENT;
    bf_geometry geometry;
    bf_status status = bf_measure_shape(shape, &geometry);
    if (status == BF_OK) *layout = geometry.layout;
    return status;
}

size_t bf_model_bytes(const bf_shape *shape) {
    bf_layout layout;
    return bf_model_layout(shape, &layout) == BF_OK ? layout.text : 0;
}
