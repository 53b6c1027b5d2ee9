/* Times the runtime on a device, for `bitfleet profile`. It needs no heap, no OS and no printf.
 *
 *     static uint8_t workspace[200 * 1024];
 *     bf_probe_host host = {.now_ns = now_ns, .print = print,
 *                           .workspace = workspace, .workspace_bytes = sizeof workspace};
 *     bf_probe_run(&host, &bf_probe_plan);
 *
 * Save what it prints, then run: bitfleet profile --serial-log FILE --out profile.yaml
 */
#ifndef BITFLEET_PROBE_H
#define BITFLEET_PROBE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bf_probe_host {
    /* A clock that neither stops nor wraps. Ticks of up to a millisecond will do; finer is quicker. */
    uint64_t (*now_ns)(void);
    /* Prints one line of ASCII, which ends in a newline. Never called while something is timed. */
    void (*print)(const char *line);
    /* Holds one network at a time, weights included; those that do not fit are left out.
     * 200 KiB is enough for a profile. */
    void *workspace;
    size_t workspace_bytes;

    /* The rest may be left zero. */
    uint32_t milliseconds; /* no round of timings starts after this long; by default 45 s */
    uint32_t ram_bytes;    /* the chip's, copied into the profile */
    uint32_t flash_bytes;
    void (*before_end)(const struct bf_probe_host *host); /* may call bf_probe_fact */
} bf_probe_host;

typedef struct {
    const uint16_t *numbers;
    size_t count;
} bf_probe_cases;

extern const bf_probe_cases bf_probe_plan; /* in probe_plan.c, which bitfleet writes */

/* Returns 0, or prints the reason and returns 1. */
int bf_probe_run(const bf_probe_host *host, const bf_probe_cases *plan);

/* Prints one line about the system into the log. */
void bf_probe_fact(const bf_probe_host *host, const char *topic, const char *text);

#ifdef __cplusplus
}
#endif
#endif
