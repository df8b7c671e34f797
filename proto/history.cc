// The rows of jobs, between the API's messages and the model.
#include <algorithm>

#include "model/bounds.h"
#include "model/text.h"
#include "proto/convert.h"

namespace uctrace::proto {
namespace {

constexpr size_t kMostRows = 2'000'000;

model::JobRow RowOf(const JobRow& row) {
  return {.key = model::Printable(row.key()),
          .id = model::Printable(row.id()),
          .uid = row.uid(),
          .user = model::Printable(row.user()),
          .program = model::Printable(row.program()),
          .launcher = model::Printable(row.launcher()),
          .hosts = model::Printable(row.hosts()),
          .start_time = std::clamp<int64_t>(row.start_time_ns(), 0, kMaxNs),
          .end_time = std::clamp<int64_t>(row.end_time_ns(), 0, kMaxNs),
          .world_size = std::clamp(row.world_size(), 0, kMaxRanks),
          .ranks = std::clamp(row.ranks(), 0, kMaxRanks),
          .cores_per_rank = std::clamp(row.cores_per_rank(), 0, kMaxRanks),
          .running = row.running(),
          .failed = row.failed(),
          .whole = row.whole(),
          .ending = model::Printable(row.ending()),
          .verdict = model::Printable(row.verdict()),
          .culprit_hosts = model::Printable(row.culprit_hosts()),
          .site = model::Printable(row.site()),
          .headline = model::Printable(row.headline())};
}

}  // namespace

HistoryRequest FromModel(const model::JobFilter& filter, int64_t page) {
  HistoryRequest request;
  request.set_failed(filter.failed);
  request.set_since_ns(filter.since);
  request.set_user(filter.user);
  request.set_page(page);
  return request;
}

model::JobFilter ToModel(const HistoryRequest& request) {
  return {request.failed(), request.since_ns(), request.user()};
}

History FromModel(const model::JobPage& page) {
  History history;
  history.set_next(page.next);
  for (const model::JobRow& row : page.rows) {
    JobRow& added = *history.add_rows();
    added.set_key(row.key);
    added.set_id(row.id);
    added.set_uid(row.uid);
    added.set_user(row.user);
    added.set_program(row.program);
    added.set_launcher(row.launcher);
    added.set_hosts(row.hosts);
    added.set_start_time_ns(row.start_time);
    added.set_end_time_ns(row.end_time);
    added.set_world_size(row.world_size);
    added.set_ranks(row.ranks);
    added.set_cores_per_rank(row.cores_per_rank);
    added.set_running(row.running);
    added.set_failed(row.failed);
    added.set_whole(row.whole);
    added.set_ending(row.ending);
    added.set_verdict(row.verdict);
    added.set_culprit_hosts(row.culprit_hosts);
    added.set_site(row.site);
    added.set_headline(row.headline);
  }
  return history;
}

Result<model::JobRows> ReadHistory(
    const model::JobFilter& filter,
    const std::function<Result<History>(const HistoryRequest&)>& ask) {
  model::JobRows rows;
  for (int64_t page = 0; rows.size() < kMostRows;) {
    const Result<History> history = ask(FromModel(filter, page));
    if (!history) return history.error();
    for (const JobRow& row : history->rows()) rows.push_back(RowOf(row));
    page = history->next();
    if (page == 0 || history->rows().empty()) break;
  }
  return rows;
}

}  // namespace uctrace::proto
