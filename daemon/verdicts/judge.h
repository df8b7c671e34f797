// The daemon's end of a judge (model/judging.h).
#pragma once

#include "daemon/host/config.h"
#include "model/judging.h"
#include "os/helper.h"

namespace uctrace::daemon {

// Adds what the task needs of the settings. The answer's texts are printable and bounded, and its
// rows have the user's ids and known verdicts. If the judge fails, that is logged and it has no
// rows.
model::Judgement AskJudge(model::JudgeTask task, const os::User& user, const Config& config,
                          const std::function<bool()>& cancelled);

// Makes a row fit to be kept and announced, whoever wrote its texts.
void Sanitize(model::JobRow& row, uint32_t uid);

}  // namespace uctrace::daemon
