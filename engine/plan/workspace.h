/* The memory in which one thread runs a chain. */
#ifndef APN_WORKSPACE_H
#define APN_WORKSPACE_H

#include "plan/plan.h"

/* Places the scratch, row tables and rings of a step whose division and call_rows are settled. */
void apn_workspace_lay_out(apn_plan *plan, apn_step *step);

#endif
