/* The probe on a machine with an operating system. */
#ifndef BITFLEET_PROBE_HOSTED_H
#define BITFLEET_PROBE_HOSTED_H

#include "probe.h"

/* Runs a plan and prints to standard output. Returns the exit status. */
int bf_probe_hosted(const uint16_t *numbers, size_t count, uint32_t milliseconds);

/* On a chip with big and little cores, keeps this process to the big ones. */
void bf_probe_keep_to_fastest_cores(void);
void bf_probe_system_facts(const bf_probe_host *host);

#endif
