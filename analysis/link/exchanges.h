// Pairs the ends of the last messages of each kind, in a job that has ended.
#pragma once

#include <vector>

#include "analysis/state/comms.h"

namespace uctrace::analysis {

struct ExchangePair {
  ProcessIndex sender = 0;
  ProcessIndex receiver = 0;
  const model::Exchange* send = nullptr;
  const model::Exchange* receive = nullptr;
};

// By sender. Only where the record leaves no doubt.
std::vector<ExchangePair> PairExchanges(const model::Job& job, const Roster& roster,
                                        const CommIndex& comms);

}  // namespace uctrace::analysis
