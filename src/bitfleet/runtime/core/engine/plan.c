/* Divides the arena. The same code measures it and places it, so the account cannot drift. */
#include "engine/health.h"
#include "engine/method.h"
#include "engine/recognition.h"
#include "lessons/lessons.h"

_Static_assert(sizeof(bf_control) <= BF_CONTROL_BYTES, "raise BF_CONTROL_BYTES");

static bf_status plan(bf_runtime *runtime, int trained_blocks) {
    bf_memory *memory = &runtime->memory;
    const bf_kernel_set *set = runtime->kernel_set;
    *memory = (bf_memory){.trained_blocks = trained_blocks,
                          .lessons = memory->lessons,
                          .table_pixels = bf_is_binary(runtime) && set->uses_tables ? set->strip_pixels : 0};
    runtime->overrides = (bf_overrides){0};
    runtime->observed_norms = runtime->skips_odd_norms = runtime->state_part_count = 0;

    bf_reserve(runtime, BF_BUFFERS, BF_CONTROL_BYTES);
    bf_count_taps(runtime);
    if (bf_is_binary(runtime)) bf_plan_binary_body(runtime);
    if (runtime->shape->body == BF_BODY_INT8) bf_plan_int8_body(runtime);
    runtime->features = bf_reserve_floats(runtime, BF_ACTIVATIONS, (uint64_t)runtime->geometry.features);

    bf_status status = runtime->method->plan ? runtime->method->plan(runtime) : BF_OK;
    if (status != BF_OK) return status;
    bf_plan_taps(runtime);
    bf_plan_recognition(runtime);
    bf_plan_health(runtime);
    bf_plan_lessons(runtime);
    bf_plan_visits(runtime);

    uint64_t model_bytes = runtime->config.weights_in_flash ? 0 : runtime->geometry.layout.text;
    memory->items[BF_WEIGHTS] += model_bytes;
    memory->total_bytes = memory->arena_bytes + model_bytes;
    if (memory->arena_bytes > BF_MAX_BYTES || runtime->state_part_count >= BF_MAX_STATE_PARTS)
        return BF_TOO_LARGE;
    return runtime->config.ram_budget && memory->total_bytes > runtime->config.ram_budget ? BF_OVER_BUDGET
                                                                                          : BF_OK;
}

static int is_too_much(bf_status status) { return status == BF_OVER_BUDGET || status == BF_TOO_LARGE; }

/* As many as fit beside the smallest tables. Blocks come before larger tables, which change no result. */
static int choose_trained_blocks(bf_runtime *runtime) {
    int asked = runtime->config.settings.trained_blocks, blocks = runtime->geometry.block_count;
    if (!runtime->method->trains) return 0;
    if (asked >= 0) return bf_min(asked, blocks);
    while (runtime->kernel_set->leaner && runtime->kernel_set->leaner->uses_tables)
        runtime->kernel_set = runtime->kernel_set->leaner;
    while (blocks > 0 && is_too_much(plan(runtime, blocks))) blocks--;
    return blocks;
}

static int needs_less(const bf_runtime *runtime, bf_status status, uint64_t arena_bytes) {
    return is_too_much(status) || runtime->memory.arena_bytes > arena_bytes;
}

static bf_status plan_beside_lessons(bf_runtime *runtime, int lessons, uint64_t arena_bytes) {
    const bf_kernel_set *fastest = runtime->kernel_set = bf_find_kernel_set(runtime->config.kernels);
    runtime->memory.lessons = lessons;
    int blocks = choose_trained_blocks(runtime);
    for (runtime->kernel_set = fastest;; runtime->kernel_set = runtime->kernel_set->leaner) {
        bf_status status = plan(runtime, blocks);
        if (!needs_less(runtime, status, arena_bytes) || !runtime->kernel_set->leaner) return status;
    }
}

/* The usual number of lessons comes before trained blocks and tables, and further ones after them. */
bf_status bf_choose_plan(bf_runtime *runtime, uint64_t arena_bytes) {
    const bf_config *config = &runtime->config;
    bf_memory *memory = &runtime->memory;
    if (!bf_find_kernel_set(config->kernels) || config->threads < 1 || config->threads > BF_MAX_THREADS ||
        config->lessons < -1 || config->lessons > BF_MAX_LESSONS)
        return BF_BAD_ARGUMENT;
    runtime->arena = NULL;
    if (config->lessons >= 0) return plan_beside_lessons(runtime, config->lessons, arena_bytes);
    bf_status status = plan_beside_lessons(runtime, BF_USUAL_LESSONS, arena_bytes);
    while (memory->lessons > 0 && needs_less(runtime, status, arena_bytes))
        status = plan_beside_lessons(runtime, memory->lessons / 2, arena_bytes);
    if (memory->lessons < BF_USUAL_LESSONS || config->weights_in_flash) return status;
    for (memory->lessons = BF_AMPLE_LESSONS;; memory->lessons /= 2) {
        status = plan(runtime, memory->trained_blocks);
        if (memory->lessons == BF_USUAL_LESSONS || !needs_less(runtime, status, arena_bytes)) return status;
    }
}

void bf_place_plan(bf_runtime *runtime, uint8_t *arena) {
    runtime->arena = arena;
    plan(runtime, runtime->memory.trained_blocks);
    if (bf_is_binary(runtime)) bf_prepare_binary_body(runtime);
    if (runtime->shape->body == BF_BODY_INT8) bf_prepare_int8_body(runtime);
}
