/* What becomes of a state of the first release, which kept one running average for every norm.
 *
 * What it undid in the taps becomes the first condition. The other norms no longer adapt, so they keep the
 * statistics that they had, and return to the source's as the conditions take that part over. */
#ifndef BITFLEET_PRIOR_VERSION_1_H
#define BITFLEET_PRIOR_VERSION_1_H

#include "methods/prior_norm.h"

void bf_migrate_version_1(bf_runtime *runtime, const bf_saved *saved);
/* Moves those other norms' statistics that share of the way to the source's. For a version-1 model only. */
void bf_relax_odd_norms(bf_runtime *runtime, float share);

#endif
