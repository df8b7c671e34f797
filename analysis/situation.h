// A job, with what several rules need to know about it worked out once.
#pragma once

#include <vector>

#include "analysis/link/links.h"
#include "analysis/state/disagreements.h"
#include "analysis/state/waits.h"
#include "model/job.h"

namespace uctrace::analysis {

// Each member is made from those above it.
struct Situation {
  explicit Situation(const model::Job& whole)
      : job(whole),
        links(job),
        roster(job),
        clocks(job),
        ends(FindEnds(job, roster, clocks)),
        activities(FindActivities(job, roster, ends, clocks)),
        comms(job, roster),
        matcher(job, roster, comms),
        waits(FindWaits(job, roster, comms, matcher, activities)),
        disagreements(FindDisagreements(job, roster, comms)) {}
  Situation(const Situation&) = delete;
  Situation& operator=(const Situation&) = delete;

  const model::Job& job;
  const Links links;
  const Roster roster;
  const Clocks clocks;
  const Ends ends;
  const std::vector<Activity> activities;  // By process.
  const CommIndex comms;
  const MessageMatcher matcher;
  const Waits waits;
  const std::vector<Disagreement> disagreements;
};

}  // namespace uctrace::analysis
