/* Opening a model, and the calls made on every frame. */
#include "files.h"
#include "method.h"

#include <string.h>

bf_config bf_default_config(bf_method_id method) {
    return (bf_config){.method = method,
                       .kernels = BF_KERNELS_BEST,
                       .weights_in_flash = 1,
                       .threads = 1,
                       .settings = bf_default_settings(method)};
}

static const float *floats_at(const void *model, uint32_t offset) {
    return (const float *)model + offset / sizeof(float);
}

static bf_tensors find_tensors(const void *model, size_t model_bytes, const bf_layout *at) {
    return (bf_tensors){
        .stem_weights = floats_at(model, at->stem_weights),
        .binary_weights = (const uint32_t *)model + at->binary_weights / sizeof(uint32_t),
        .slopes = floats_at(model, at->slopes),
        .gamma = floats_at(model, at->gamma),
        .beta = floats_at(model, at->beta),
        .mean = floats_at(model, at->mean),
        .variance = floats_at(model, at->variance),
        .class_mean = floats_at(model, at->class_mean),
        .class_square = floats_at(model, at->class_square),
        .spread = floats_at(model, at->spread),
        .head_weights = floats_at(model, at->head_weights),
        .head_bias = floats_at(model, at->head_bias),
        .adapter_up = floats_at(model, at->adapter_up),
        .adapter_down = floats_at(model, at->adapter_down),
        .text = (const char *)model + at->text,
        .text_bytes = model_bytes - at->text,
    };
}

bf_status bf_open(const void *model, size_t model_bytes, const bf_config *config, void *arena,
                  size_t arena_bytes, bf_runtime **runtime) {
    if (!model || !config || !arena || !runtime) return BF_BAD_ARGUMENT;
    *runtime = NULL;
    if ((uintptr_t)arena % BF_ARENA_ALIGNMENT != 0) return BF_MISALIGNED;
    if (arena_bytes < BF_CONTROL_BYTES) return BF_BUFFER_TOO_SMALL;

    bf_runtime *opened = memset(arena, 0, BF_CONTROL_BYTES);
    opened->config = *config;
    bf_status status =
        bf_check_model(model, model_bytes, &opened->shape, &opened->geometry, &opened->fingerprint);
    if (status == BF_OK) status = bf_choose_plan(opened);
    if (status != BF_OK) return status;
    if (!bf_kernels_available(config->kernels)) return BF_KERNELS_UNAVAILABLE;
    if (arena_bytes < opened->memory.arena_bytes) return BF_BUFFER_TOO_SMALL;

    memset((uint8_t *)arena + BF_CONTROL_BYTES, 0, (size_t)opened->memory.arena_bytes - BF_CONTROL_BYTES);
    opened->model = find_tensors(model, model_bytes, &opened->geometry.layout);
    opened->kernels = opened->kernel_set->kernels;
    bf_place_plan(opened, arena);
    for (int block = 0; opened->kernels->prepare && block < opened->geometry.block_count; block++)
        opened->kernels->prepare(&opened->geometry.blocks[block], bf_block_weights(opened, block),
                                 opened->prepared_weights + opened->prepared_offsets[block]);
    bf_reset(opened);
    *runtime = opened;
    return BF_OK;
}

bf_status bf_step(bf_runtime *runtime, const uint8_t *image, float *logits) {
    if (!runtime || !image || !logits) return BF_BAD_ARGUMENT;
    runtime->work = (bf_work){0};
    runtime->method->step(runtime, image, logits);
    return BF_OK;
}

bf_status bf_predict(bf_runtime *runtime, const uint8_t *image, float *logits, float *features) {
    if (!runtime || !image || !logits) return BF_BAD_ARGUMENT;
    runtime->work = (bf_work){0};
    bf_forward(runtime, image, 0, NULL, logits);
    if (features) memcpy(features, runtime->features, (size_t)runtime->geometry.features * sizeof(float));
    return BF_OK;
}

const bf_shape *bf_get_shape(const bf_runtime *runtime) { return &runtime->shape; }
const bf_memory *bf_get_memory(const bf_runtime *runtime) { return &runtime->memory; }
const bf_work *bf_last_work(const bf_runtime *runtime) { return &runtime->work; }

const char *bf_label(const bf_runtime *runtime, uint32_t index) {
    if (index >= runtime->shape.classes) return NULL;
    return bf_find_label(runtime->model.text, runtime->model.text_bytes, index);
}

uint32_t bf_top_class(const float *logits, uint32_t classes) {
    uint32_t top = 0;
    float highest = logits[0];
    for (uint32_t index = 1; index < classes; index++)
        if (logits[index] > highest) highest = logits[top = index];
    return top;
}
