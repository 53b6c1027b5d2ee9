#if !defined(_WIN32) && !defined(__APPLE__)
#define _POSIX_C_SOURCE 200809L
#endif

#include "host.h"

#ifdef _WIN32
#include <windows.h>

uint64_t bf_host_nanoseconds(void *unused) {
    LARGE_INTEGER count, frequency;
    (void)unused;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)((double)count.QuadPart * 1e9 / (double)frequency.QuadPart);
}
#else
#include <time.h>

uint64_t bf_host_nanoseconds(void *unused) {
    struct timespec now;
    (void)unused;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}
#endif

static size_t image_bytes(const bf_shape *shape) {
    return (size_t)shape->height * shape->width * shape->channels;
}

bf_status bf_host_run(bf_runtime *runtime, const uint8_t *images, size_t count, float *logits, bf_work *work,
                      uint64_t *nanoseconds, uint8_t *recognised) {
    const bf_shape *shape = bf_get_shape(runtime);
    for (size_t frame = 0; frame < count; frame++) {
        uint64_t start = nanoseconds ? bf_host_nanoseconds(NULL) : 0;
        bf_status status = bf_step(runtime, images + frame * image_bytes(shape), logits + frame * bf_class_count(runtime));
        if (status != BF_OK) return status;
        if (nanoseconds) nanoseconds[frame] = bf_host_nanoseconds(NULL) - start;
        if (work) work[frame] = *bf_last_work(runtime);
        if (recognised) recognised[frame] = (uint8_t)bf_recognised(runtime);
    }
    return BF_OK;
}

bf_status bf_host_predict(bf_runtime *runtime, const uint8_t *images, size_t count, float *logits,
                          float *features) {
    const bf_shape *shape = bf_get_shape(runtime);
    size_t width = bf_feature_count(runtime);
    bf_status status = BF_OK;
    for (size_t frame = 0; status == BF_OK && frame < count; frame++)
        status = bf_predict(runtime, images + frame * image_bytes(shape), logits + frame * bf_class_count(runtime),
                            features ? features + frame * width : NULL);
    return status;
}
