/* One image through the body, whichever it is, and then through the head. */
#include "lessons/lessons.h"

void bf_multiply(const bf_runtime *runtime, const float *matrix, int rows, int columns, const float *vector,
                 float *out) {
    if (columns % BF_MULTIPLY_COLUMNS == 0) {
        runtime->kernels->multiply(matrix, rows, columns, vector, out);
        return;
    }
    for (int row = 0; row < rows; row++, matrix += columns) {
        out[row] = 0;
        for (int column = 0; column < columns; column++) out[row] += matrix[column] * vector[column];
    }
}

typedef struct head_job {
    const bf_runtime *runtime;
    float *logits;
    int tasks;
} head_job;

static void multiply_classes(void *argument, int task, int worker) {
    (void)worker;
    const head_job *job = argument;
    const bf_runtime *runtime = job->runtime;
    int classes = runtime->geometry.classes, width = runtime->geometry.features;
    int first = task * classes / job->tasks, end = (task + 1) * classes / job->tasks;
    bf_multiply(runtime, runtime->model.head_weights + (size_t)first * (size_t)width, end - first, width,
                runtime->features, job->logits + first);
    for (int index = first; index < end; index++) job->logits[index] += runtime->model.head_bias[index];
}

static void add_adapter(const bf_runtime *runtime, float *logits) {
    int rank = (int)runtime->shape->adapter_rank;
    float hidden[BF_MAX_RANK];
    bf_multiply(runtime, runtime->overrides.adapter_down, rank, runtime->geometry.features, runtime->features,
                hidden);
    for (int index = 0; index < runtime->geometry.classes; index++)
        for (int r = 0; r < rank; r++)
            logits[index] += runtime->overrides.adapter_up[index * rank + r] * hidden[r];
}

static void compute_head(bf_runtime *runtime, float *logits) {
    head_job job = {runtime, logits, bf_has_helpers(runtime) ? BF_MAX_TASKS : 1};
    if (job.tasks > 1)
        runtime->config.parallel_for(runtime->config.pool, multiply_classes, &job, job.tasks);
    else
        multiply_classes(&job, 0, 0);
    if (runtime->overrides.adapter_up) add_adapter(runtime, logits);
}

void bf_forward(bf_runtime *runtime, const uint8_t *image, int observed_norms, const bf_trace *trace,
                float *logits) {
    bf_lap(runtime, runtime->geometry.block_count + 2);
    if (bf_is_binary(runtime)) {
        bf_run_binary_body(runtime, image, observed_norms, trace);
    } else if (runtime->shape->body == BF_BODY_INT8) {
        bf_run_int8_body(runtime, image);
        bf_lap(runtime, 0);
    } else {
        runtime->body_status = runtime->config.forward(runtime->config.engine, runtime, image, runtime->features);
        bf_lap(runtime, 0);
    }
    if (runtime->body_status == BF_OK) compute_head(runtime, logits);
    if (runtime->lessons->awaits_frame && runtime->body_status == BF_OK) bf_compare_with_lessons(runtime);
    runtime->lessons->awaits_frame = 0;
    runtime->work.forward_passes++;
    bf_lap(runtime, runtime->geometry.block_count + 1);
}

uint32_t bf_top_class(const float *logits, uint32_t classes) {
    uint32_t top = 0;
    float highest = logits[0];
    for (uint32_t index = 1; index < classes; index++)
        if (logits[index] > highest) highest = logits[top = index];
    return top;
}
