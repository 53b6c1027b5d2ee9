/* Times this board. Save what it prints, then run: bitfleet profile --serial-log FILE --out profile.yaml */
#include "boards/board.h"
#include "core/bitfleet.h"
#include "probe/probe.h"

#include <string.h>

/* Networks that do not fit are left out. 128 KiB is enough for a profile. */
#ifndef PROBE_WORKSPACE_BYTES
#define PROBE_WORKSPACE_BYTES (200 * 1024)
#endif
#ifndef PROBE_MILLISECONDS
#define PROBE_MILLISECONDS 0 /* the probe's own choice */
#endif

static _Alignas(BF_ARENA_ALIGNMENT) uint8_t workspace[PROBE_WORKSPACE_BYTES];

static void name_the_board(const bf_probe_host *host) {
    char line[80] = "Model: ";
    strncat(line, board_name(), sizeof line - sizeof "Model: ");
    bf_probe_fact(host, "cpuinfo", line);
}

int main(void) {
    bf_probe_host host = {
        .now_ns = board_now_ns,
        .print = board_print,
        .workspace = workspace,
        .workspace_bytes = sizeof workspace,
        .milliseconds = PROBE_MILLISECONDS,
        .before_end = name_the_board,
    };
    return bf_probe_run(&host, &bf_probe_plan);
}
