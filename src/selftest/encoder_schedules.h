#ifndef SB_SELFTEST_ENCODER_SCHEDULES_H
#define SB_SELFTEST_ENCODER_SCHEDULES_H

#include "selftest/report.h"

/* sb_selftest_schedules() for an embedder or a reranker. */
sb_status sb_check_encoder_schedules(const sb_model *model, const sb_reporter *reporter,
                                     sb_error *error);

#endif
