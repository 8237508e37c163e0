/* The table of placement's dynamic programme. */
#ifndef APN_CUT_H
#define APN_CUT_H

/* The kinds of step that a plan can end in, and apart from them the best plan for the CPU alone. */
enum { APN_ENDS_ON_CPU, APN_ENDS_ON_GPU, APN_ENDS_ON_BOTH, APN_CPU_ALONE, APN_ENDINGS };

/* The quickest plans for all links before one position. */
typedef struct apn_cut {
    double us[APN_ENDINGS];
    int first[APN_ENDINGS];  /* link of the last step */
    int before[APN_ENDINGS]; /* ending of the plan before that step */
} apn_cut;

#endif
