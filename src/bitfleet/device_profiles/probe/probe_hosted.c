#ifdef _WIN32
#include <windows.h>
#else
#define _POSIX_C_SOURCE 200809L
#include <time.h>
#endif
#include <stdio.h>
#include <stdlib.h>

#include "probe_hosted.h"

/* Twice the last cache of most machines, so that the timed copy reaches main memory. */
enum { WORKSPACE_BYTES = 64 << 20 };

static uint64_t now_ns(void) {
#ifdef _WIN32
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)(1e9 * (double)ticks.QuadPart / (double)frequency.QuadPart);
#else
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
#endif
}

/* Buffered, so that a reader such as sshd wakes about once a second and not beside every timing. */
static void print(const char *line) {
    static uint64_t flushed_at;
    int failed = fputs(line, stdout) < 0;
    if (now_ns() - flushed_at > 1000000000u) {
        failed |= fflush(stdout);
        flushed_at = now_ns();
    }
    if (failed) exit(1); /* nobody is listening any more */
}

int bf_probe_hosted(const uint16_t *numbers, size_t count, uint32_t milliseconds) {
    bf_probe_cases plan = {numbers, count};
    bf_probe_host host = {.now_ns = now_ns, .print = print, .milliseconds = milliseconds,
                          .workspace_bytes = WORKSPACE_BYTES, .before_end = bf_probe_system_facts};
    bf_probe_keep_to_fastest_cores();
    host.workspace = malloc(WORKSPACE_BYTES);
    if (!host.workspace) {
        fputs("the probe needs 64 MiB of free memory\n", stderr);
        return 1;
    }
    bf_probe_run(&host, &plan); /* a failure is in the output, where it says more than a status would */
    free(host.workspace);
    return fflush(stdout) != 0;
}
