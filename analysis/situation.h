// A job, with what several rules need to know about it worked out once.
#pragma once

#include "analysis/links.h"
#include "model/job.h"

namespace uctrace::analysis {

struct Situation {
  explicit Situation(const model::Job& whole) : job(whole), links(whole) {}

  const model::Job& job;
  const Links links;
};

}  // namespace uctrace::analysis
