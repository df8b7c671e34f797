// Between the API's messages and the model.
#pragma once

#include <functional>

#include "model/job_row.h"
#include "model/requests.h"
#include "model/result.h"
#include "proto/daemon.pb.h"

namespace uctrace::proto {

using RepeatedReports = google::protobuf::RepeatedPtrField<Report>;

Death FromModel(const model::Death& death);
model::Death ToModel(const Death& death);

Totals FromModel(const model::Counters& counters);
model::Counters ToModel(const Totals& totals);

Report FromModel(const model::Report& report);
model::Report ToModel(const Report& report);

void Add(const model::Reports& reports, RepeatedReports& to);
Reports FromModel(const model::Reports& reports);
model::Reports ToModel(const RepeatedReports& reports);
Result<model::Reports> ToModel(const Result<Reports>& reply);

Info FromModel(const model::DaemonInfo& info);

DumpRequest FromModel(const model::DumpRequest& request);
model::DumpRequest ToModel(const DumpRequest& request);

HistoryRequest FromModel(const model::JobFilter& filter, int64_t page);
model::JobFilter ToModel(const HistoryRequest& request);
History FromModel(const model::JobPage& page);

// Asks for page after page. The rows' texts are printable, and their numbers in range.
Result<model::JobRows> ReadHistory(
    const model::JobFilter& filter,
    const std::function<Result<History>(const HistoryRequest&)>& ask);

inline model::Scope ToModel(Scope scope) {
  return scope == UNWATCHED ? model::Scope::kUnwatched : model::Scope::kWatched;
}

}  // namespace uctrace::proto
