/* Notices where a fixed camera's picture changes, and keeps what has not been searched since. */
#ifndef APN_CHANGE_H
#define APN_CHANGE_H

#include "base/memory.h"
#include "luma.h"

#include <stdbool.h>

/* Two by two blocks. Times are the tracker's. */
typedef struct apn_cell {
    double changed; /* most recently */
    double waiting; /* since when it has been changed and not searched; infinite if it is not */
    float amount;   /* of its recent changes, in levels of one block */
} apn_cell;

/* Columns [left, right) of rows [top, bottom), in cells of the stored frame. */
typedef struct apn_cells {
    int left, top, right, bottom;
} apn_cells;

/* All zeros is one that can be started or freed. */
typedef struct apn_change {
    int block_columns, block_rows;
    int columns, rows;                    /* of cells */
    apunn_transform to_cells, from_cells; /* of the picture's pixels */
    float noise;                          /* the deviation of a block's mean; negative: unknown */

    apn_region memory;
    float *means;      /* of each block in the latest frame */
    float *background; /* and as it was expected to be */
    apn_cell *cells;
    int *queue; /* room for the index of every cell */
    bool *is_queued;
} apn_change;

/* Touching cells that wait. */
typedef struct apn_cluster {
    apn_cells cells;
    double waiting; /* since when, the longest of them */
} apn_cluster;

/* Takes a picture as the first, with nothing changed. */
apunn_status apn_change_start(apn_change *change, const apn_picture *picture);
void apn_change_free(apn_change *change);

/* Compares a picture of the same geometry with those before. Returns whether it has changed nearly
 * everywhere, as when the camera moves, or is too small to tell. */
bool apn_change_update(apn_change *change, const apn_picture *picture, double now);

/* The cells that a box of the picture touches, and the box of some cells. */
apn_cells apn_change_cells(const apn_change *change, apunn_box box);
apunn_box apn_change_box(const apn_change *change, apn_cells cells);

/* The share of these cells that have changed after a time. */
float apn_change_share(const apn_change *change, apn_cells cells, double after);

/* Leaves the rows from the first to the last with a cell that has been waiting since a time. */
apn_cells apn_change_trim(const apn_change *change, apn_cells cells, double since);

/* Ends the wait of some cells. */
void apn_change_settle(apn_change *change, apn_cells cells);

/* Gathers all waiting cells in at most `most` clusters, longest waiting first. Returns how many. */
size_t apn_change_clusters(apn_change *change, apn_cluster *clusters, size_t most);

#endif
