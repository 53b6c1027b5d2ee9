/* Opening a model, and the calls made on every frame. */
#include "engine/health.h"
#include "engine/recognition.h"
#include "lessons/lessons.h"
#include "model/files.h"
#include "methods/methods.h"

#include <string.h>

static bf_status choose_plan(bf_runtime *runtime, uint64_t arena_bytes) {
    runtime->method = bf_find_method(runtime->config.method);
    if (!runtime->method) return BF_BAD_ARGUMENT;
    if (!bf_is_binary(runtime) && !runtime->method->suits_any_body) return BF_NEEDS_BINARY_BODY;
    if (bf_check_settings(runtime->config.method, &runtime->config.settings)) return BF_BAD_SETTING;
    return bf_choose_plan(runtime, arena_bytes);
}

bf_status bf_plan_memory(const bf_shape *shape, const bf_config *config, bf_memory *memory) {
    if (!shape || !config || !memory) return BF_BAD_ARGUMENT;
    bf_runtime runtime;
    memset(&runtime, 0, sizeof runtime);
    runtime.shape = shape;
    runtime.config = *config;
    bf_status status = bf_measure_shape(shape, &runtime.geometry);
    if (status == BF_OK) status = choose_plan(&runtime, BF_MAX_BYTES);
    *memory = runtime.memory;
    return status;
}

static const float *floats_at(const void *model, uint32_t offset) {
    return (const float *)model + offset / sizeof(float);
}

static bf_tensors find_tensors(const void *model, size_t model_bytes, const bf_layout *at) {
    return (bf_tensors){
        .stem_weights = floats_at(model, at->stem_weights),
        .body = (const uint32_t *)model + at->body / sizeof(uint32_t),
        .lessons = (const uint8_t *)model + at->lessons,
        .slopes = floats_at(model, at->slopes),
        .gamma = floats_at(model, at->gamma),
        .beta = floats_at(model, at->beta),
        .mean = floats_at(model, at->mean),
        .variance = floats_at(model, at->variance),
        .class_mean = floats_at(model, at->class_mean),
        .class_square = floats_at(model, at->class_square),
        .spread = floats_at(model, at->spread),
        .recogniser = floats_at(model, at->recogniser),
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

    bf_control *control = memset(arena, 0, BF_CONTROL_BYTES);
    bf_runtime *opened = &control->runtime;
    opened->shape = &control->shape;
    opened->state_parts = control->state_parts;
    opened->lessons = &control->lessons;
    opened->config = *config;
    bf_status status =
        bf_check_model(model, model_bytes, &control->shape, &opened->geometry, &opened->fingerprint);
    if (status == BF_OK) status = choose_plan(opened, arena_bytes);
    if (status != BF_OK) return status;
    if (control->shape.body == BF_BODY_EXTERNAL && !config->forward) return BF_NEEDS_ENGINE;
    if (!bf_kernels_available(config->kernels)) return BF_KERNELS_UNAVAILABLE;
    if (arena_bytes < opened->memory.arena_bytes) return BF_BUFFER_TOO_SMALL;

    memset((uint8_t *)arena + BF_CONTROL_BYTES, 0, (size_t)opened->memory.arena_bytes - BF_CONTROL_BYTES);
    opened->model = find_tensors(model, model_bytes, &opened->geometry.layout);
    opened->kernels = opened->kernel_set->kernels;
    bf_place_plan(opened, arena);
    bf_open_taps(opened);
    bf_open_recognition(opened);
    if ((status = bf_open_lessons(opened)) != BF_OK) return status;
    opened->lessons->body_hash = bf_hash_body(opened, model);
    bf_reset(opened);
    *runtime = opened;
    return BF_OK;
}

bf_status bf_step(bf_runtime *runtime, const uint8_t *image, float *logits) {
    if (!runtime || !image || !logits) return BF_BAD_ARGUMENT;
    runtime->work = (bf_work){0};
    runtime->lessons->awaits_frame = bf_lesson_count(runtime) > 0;
    bf_scene scene = runtime->backdrop.scene = bf_judge_scene(runtime, image);
    runtime->method->step(runtime, image, logits);
    if (runtime->body_status != BF_OK) return runtime->body_status;
    if (bf_lesson_count(runtime) > 0) {
        bf_apply_lessons(runtime, logits);
        bf_recognise_taught(runtime, logits);
    }
    if (scene != BF_OTHER_SCENE)
        runtime->verdict.recognised = scene == BF_OCCUPIED_SCENE && fabsf(runtime->verdict.mean_logit) <= FLT_MAX;
    bf_count_frame(runtime);
    bf_follow_health(runtime, image);
    bf_follow_visit(runtime, logits);
    return BF_OK;
}

bf_status bf_predict(bf_runtime *runtime, const uint8_t *image, float *logits, float *features) {
    if (!runtime || !image || !logits) return BF_BAD_ARGUMENT;
    runtime->work = (bf_work){0};
    runtime->lessons->awaits_frame = bf_lesson_count(runtime) > 0;
    bf_forward(runtime, image, 0, NULL, logits);
    if (bf_lesson_count(runtime) > 0 && runtime->body_status == BF_OK) bf_apply_lessons(runtime, logits);
    if (features) memcpy(features, runtime->features, (size_t)runtime->geometry.features * sizeof(float));
    return runtime->body_status;
}

void bf_reset(bf_runtime *runtime) {
    bf_restart_state(runtime);
    bf_follow_state(runtime);
    bf_replay_lessons(runtime, 0);
    bf_restart_backdrop(runtime);
    bf_restart_visits(runtime);
}

int bf_recognised(const bf_runtime *runtime) { return runtime->verdict.recognised; }
const bf_shape *bf_get_shape(const bf_runtime *runtime) { return runtime->shape; }
uint32_t bf_feature_count(const bf_runtime *runtime) { return (uint32_t)runtime->geometry.features; }
uint32_t bf_fingerprint(const bf_runtime *runtime) { return runtime->fingerprint; }
const bf_memory *bf_get_memory(const bf_runtime *runtime) { return &runtime->memory; }
const bf_work *bf_last_work(const bf_runtime *runtime) { return &runtime->work; }

const char *bf_label(const bf_runtime *runtime, uint32_t index) {
    uint32_t known = runtime->shape->classes;
    if (index >= bf_class_count(runtime)) return NULL;
    if (index >= known) return bf_lesson_at(runtime, runtime->lessons->first_lessons[index - known])->label;
    return bf_find_label(runtime->model.text, runtime->model.text_bytes, index);
}
