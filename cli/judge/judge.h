// The judge: a daemon's helper that diagnoses a job as its owner (model/judging.h).
#pragma once

namespace uctrace::cli {

// It gets one task, and answers with a judgement.
int RunJudge();

}  // namespace uctrace::cli
