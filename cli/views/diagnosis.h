// A diagnosis for people and for scripts.
#pragma once

#include "analysis/diagnosis.h"
#include "cli/print/output.h"
#include "model/job.h"

namespace uctrace::cli {

// The verdict, then every other finding.
void PrintDiagnosis(const model::Job& job, const analysis::Diagnosis& diagnosis, Output& out);

// The verdict alone, with only the first few rows of its evidence.
void PrintVerdictBriefly(const model::Job& job, const analysis::Diagnosis& diagnosis, Output& out);

void WriteDiagnosis(const model::Job& job, const analysis::Diagnosis& diagnosis, Output& out);

}  // namespace uctrace::cli
