/* Strips: a chain whose rings would outgrow the cache is run on some of its columns at a time. */
#ifndef APN_STRIP_H
#define APN_STRIP_H

#include "plan/plan.h"

/* Sets the link's most_strips and column_halo, from its call_rows. */
void apn_strip_survey(apn_link *link);

/* Sets columns[n] to what link step->first + n must compute for strip `index` of the step.
 * A lone strip is every link's whole width, so any layer may be in it. */
void apn_strip_columns(const apn_plan *plan, const apn_step *step, int index, apn_span *columns);

/* The geometry in which a link's `columns` are its whole output, and what apn_layer_columns gives
 * for them its whole inputs. An input that is not an image keeps its extent. */
void apn_strip_geometry(const apn_link *link, apn_span columns, apn_geometry *geometry);

#endif
