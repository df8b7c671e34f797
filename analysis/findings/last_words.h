// The lines of a job's output that bear on its verdict.
#pragma once

#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// ' It printed: "ERROR: Lost atoms"', to follow a summary: the message with which one of these
// processes, or else another on their behalf, gave up. Empty if there is none.
std::string MessageSentence(const Situation& situation, const std::vector<ProcessIndex>& culprits);

// Fills Finding::output: the culprits' last lines, then the error messages of the others.
void AddLastWords(const Situation& situation, Finding& finding);

}  // namespace uctrace::analysis
