/* What a tracker needs of the detector that it owns, and a description of its families. */
#ifndef APN_DETECTOR_H
#define APN_DETECTOR_H

#include "apunn_vision.h"
#include "finder.h"

/* NULL for a model that is no face detector on its own. */
const apn_model_family *apn_face_family_of(const apunn_model *model);

apn_finder *apn_detector_finder(apunn_detector *detector);
apunn_status apn_check_detect_options(const apunn_detect_options *options);

/* The search that these options ask for, with no picture yet. */
apn_search apn_search_for_faces(apn_finder *finder, const apunn_detect_options *options);

#endif
