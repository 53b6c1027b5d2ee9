/* The static program that `bitfleet profile` copies to a board: probe MILLISECONDS */
#include <stdlib.h>

#include "probe_hosted.h"

int main(int argc, char **argv) {
    uint32_t milliseconds = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
    return bf_probe_hosted(bf_probe_plan.numbers, bf_probe_plan.count, milliseconds);
}
