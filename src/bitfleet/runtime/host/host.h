/* What the Python binding adds to the core: batches, a clock and a pool of threads. */
#ifndef BITFLEET_HOST_H
#define BITFLEET_HOST_H

#include "bitfleet_tools.h"

uint64_t bf_host_nanoseconds(void *unused);

/* One step for each image. `work`, `nanoseconds` and `recognised`, one entry a frame, may be NULL. */
bf_status bf_host_run(bf_runtime *runtime, const uint8_t *images, size_t count, float *logits, bf_work *work,
                      uint64_t *nanoseconds, uint8_t *recognised);
/* `features` may be NULL. */
bf_status bf_host_predict(bf_runtime *runtime, const uint8_t *images, size_t count, float *logits,
                          float *features);

/* A pool of `threads` threads, the caller among them. NULL if memory has run out. */
void *bf_host_open_pool(int threads);
void bf_host_close_pool(void *pool);
void bf_host_parallel_for(void *pool, bf_task task, void *argument, int count);

#endif
