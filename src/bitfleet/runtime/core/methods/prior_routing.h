/* Before any tap is corrected: which condition a frame belongs to, and how much of its shift to undo. */
#ifndef BITFLEET_PRIOR_ROUTING_H
#define BITFLEET_PRIOR_ROUTING_H

#include "methods/prior_norm.h"

/* Sets `signature` from the first tap's moments. */
void bf_find_signature(bf_runtime *runtime);
/* The mean square of the signature's difference from a condition's centre. */
float bf_signature_distance(const bf_prior *self, int condition);
int bf_nearest_condition(const bf_prior *self);
void bf_route_frame(bf_runtime *runtime);

#endif
