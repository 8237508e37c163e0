/* Reaches: which rows of an earlier tensor in a chain a later row needs. */
#ifndef APN_REACH_H
#define APN_REACH_H

#include "plan/plan.h"

/* The rows of a tensor on which row y of a later one depends: y * stride + [low, high]. A stride
 * of 0 stands for any relation that is not of this form, and means all rows. */
typedef struct apn_reach {
    bool known;
    int64_t stride, low, high;
} apn_reach;

#define APN_SAME_ROW ((apn_reach){.known = true, .stride = 1})

/* Carries the reach of a layer's output back to one of its inputs. */
apn_reach apn_reach_through(const apn_link *link, int input, apn_reach output);

/* Starts a table of APN_LONGEST_CHAIN reaches, in which reach[n] is link last - n's. */
void apn_reach_clear(apn_reach *reach);

/* Adds what link `position` needs to the reach of its sources. */
void apn_reach_spread(const apn_link *links, int position, int last, apn_reach *reach);

#endif
