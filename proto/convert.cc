#include "proto/convert.h"
#include "model/failure.h"

namespace uctrace::proto {

Death FromModel(const model::Death& death) {
  Death message;
  if (death.exit_code) message.set_exit_code(*death.exit_code);
  if (death.signal) message.set_signal(*death.signal);
  message.set_time_ns(death.time);
  message.set_order(death.order);
  message.set_out_of_memory(death.out_of_memory);
  return message;
}

model::Death ToModel(const Death& death) {
  model::Death value;
  if (death.has_exit_code()) value.exit_code = death.exit_code();
  if (death.has_signal()) value.signal = death.signal();
  value.time = death.time_ns();
  value.order = death.order();
  value.out_of_memory = death.out_of_memory();
  return value;
}

bool EndedBadly(const Report& report) {
  return model::IsFailure(ToModel(report.death()),
                          static_cast<MpiPhase>(report.process().mpi_phase()));
}

}  // namespace uctrace::proto
