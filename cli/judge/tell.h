// Telling a job's owner of its verdict, where the job itself speaks.
#pragma once

#include "analysis/diagnosis.h"
#include "jobs/jobs.h"
#include "model/judging.h"

namespace uctrace::cli {

// On the standard error of one of the job's living processes. Returns whether the verdict is there.
bool TellJob(const model::JudgeTask& task, const jobs::LoadedJob& loaded,
             const analysis::Diagnosis& diagnosis, bool cancels);

// It does nothing for a job that is not Slurm's.
Status TellSlurm(const jobs::LoadedJob& loaded, const model::JobRow& row);

}  // namespace uctrace::cli
