/* The constants of prior-norm, which docs/methods.md explains. They stand here alone: bitfleet.method_reference reads
 * this file for torch and for graphs, so each is a plain number. */
#ifndef BITFLEET_PRIOR_RULE_H
#define BITFLEET_PRIOR_RULE_H

/* Sizes */
#define BF_RULE_CONDITIONS 5
#define BF_RULE_SIGNATURE 24 /* dimensions */

/* Moments are in source deviations. These floors and limits keep a dead or wild channel from ruling. */
#define BF_RULE_LOG_FLOOR 0.001f
#define BF_RULE_VARIANCE_FLOOR 0.01f
#define BF_RULE_FIXED_ONE 4096.0f /* the C library keeps these in 16 bits */
#define BF_RULE_LIMIT 7.5f /* of a mean, a deviation, a shift and a stretch */

/* Routing. Distances between signatures are mean squares. */
#define BF_RULE_UNUSED_CENTRE 4.0f /* beyond any signature */
#define BF_RULE_RECENT_RATE 0.0625f
#define BF_RULE_RECENT_BONUS 0.12f
#define BF_RULE_RECENT_FLOOR 0.03f
#define BF_RULE_FIT_FLOOR 0.03f
#define BF_RULE_FIT_NONE 0.4f
#define BF_RULE_FIT_FULL 0.65f

/* Opening a condition */
#define BF_RULE_FAR 1.6f
#define BF_RULE_FAR_STEP 0.8f
#define BF_RULE_SPARE 0.015f
#define BF_RULE_DRIFT_RATE 0.125f
#define BF_RULE_DRIFT 0.35f
#define BF_RULE_DRIFT_STEP 1.3f
#define BF_RULE_HANDED_OVER 0.8f
#define BF_RULE_INHERITED_FRAMES 10.0f
#define BF_RULE_SETTLED_FRAMES 30.0f
#define BF_RULE_USE_RATE 0.0078125f
#define BF_RULE_WORTH_DECAY 0.2f

/* A frame's weight */
#define BF_RULE_SAME_SCENE 0.2f
#define BF_RULE_NEW_SCENE 0.5f
#define BF_RULE_SURE_PRESENCE 2.0f

/* Learning, and how much of it to apply */
#define BF_RULE_RATE 0.00390625f /* the default of the setting `rate` */
#define BF_RULE_MOST_FRAMES 1024.0f
#define BF_RULE_LEAST_FRAMES 4.0f
#define BF_RULE_LARGE_SHIFT 0.3f
#define BF_RULE_STRETCH_WEIGHT 12.0f
#define BF_RULE_TOLERATED_SHIFT 0.01f
#define BF_RULE_CHANCE 1.33f
#define BF_RULE_IMBALANCE_WEIGHT 1.5f
#define BF_RULE_IMBALANCE_RELIEF 0.2f
#define BF_RULE_SELECTION_WEIGHT 0.15f
#define BF_RULE_ONE_CLASS 0.13f
#define BF_RULE_ALL_CLASSES 0.7f
#define BF_RULE_MILD_CONDITION -0.05f
#define BF_RULE_STRONG_CONDITION 0.3f
#define BF_RULE_CAUTION 0.4f
#define BF_RULE_ORDINARY_SHARE 0.75f /* an ordinary network copes with some shift, and undoing all costs it signal */

/* For a model without a recogniser */
#define BF_RULE_PLAIN_SIGNATURE_GAIN 1.15f
#define BF_RULE_PLAIN_PRESENCE_GAIN 12.0f
#define BF_RULE_PLAIN_PRESENCE_BIAS 3.6f
#define BF_RULE_PLAIN_VARIETY 10000.0f /* more than any stream shows */
#define BF_RULE_PLAIN_ONE_CLASS 1.1f /* times the variety of the class tables alone */
#define BF_RULE_PLAIN_ALL_CLASSES 1.7f

#endif
