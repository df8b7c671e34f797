// Between the API's messages and the model.
#pragma once

#include "model/dump.h"
#include "proto/daemon.pb.h"

namespace uctrace::proto {

Death FromModel(const model::Death& death);
model::Death ToModel(const Death& death);

// It did not end with MPI closed and an exit code of 0.
bool EndedBadly(const Report& report);

}  // namespace uctrace::proto
