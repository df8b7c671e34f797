#include "export/report/series.h"

#include <algorithm>
#include <bit>

namespace uctrace::exports::report {

Category CategoryOf(const model::Op& op) {
  switch (op.kind) {
    case OpKind::kInit:
    case OpKind::kFinalize:
      return Category::kStartOrEnd;
    case OpKind::kSend:
    case OpKind::kReceive:
    case OpKind::kSendReceive:
    case OpKind::kStart:
    case OpKind::kPut:
    case OpKind::kGet:
    case OpKind::kAtomic:
      return Category::kPointToPoint;
    case OpKind::kProbe:
    case OpKind::kWait:
    case OpKind::kEpoch:
      return Category::kWaiting;
    case OpKind::kCollective:
      return op.name.starts_with("MPI_File_") ? Category::kIo : Category::kCollective;
    case OpKind::kFileIo:
      return Category::kIo;
    default:
      return Category::kOther;
  }
}

size_t SeriesTable::Hash::operator()(const Series& series) const {
  uint64_t hash = 0;
  for (const uint64_t word :
       {uint64_t{series.op} << 48 | uint64_t{series.call} << 32 | series.site,
        uint64_t{series.flags} << 48 | uint64_t{series.thread} << 32 | series.route,
        static_cast<uint64_t>(series.peer) << 32 | static_cast<uint32_t>(series.key),
        uint64_t{series.size_class} ^ reinterpret_cast<uintptr_t>(series.place.gpu)}) {
    hash = (std::rotl(hash, 23) ^ word) * 0x9e37'79b9'7f4a'7c15;
  }
  return hash;
}

std::optional<uint32_t> SeriesTable::Find(const Series& series) const {
  const auto found = ids_.find(series);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

uint32_t SeriesTable::Intern(const Series& series) {
  const auto [entry, fresh] = ids_.try_emplace(series, series_.size());
  if (fresh) {
    series_.push_back(series);
    sums_.emplace_back();
  }
  return entry->second;
}

RouteId SeriesTable::Extend(RouteId route, analysis::Path path) {
  if (path.interface == nullptr) return route;
  for (const auto& [added, result] : extensions_[route]) {
    if (added == path) return result;
  }
  std::vector<analysis::Path> paths = routes_[route];
  if (std::ranges::find(paths, path) == paths.end()) paths.push_back(path);
  const auto same = std::ranges::find_if(
      routes_, [&](const auto& other) { return std::ranges::is_permutation(other, paths); });
  const auto result = static_cast<RouteId>(same - routes_.begin());
  if (same == routes_.end()) {
    routes_.push_back(std::move(paths));
    extensions_.emplace_back();
  }
  extensions_[route].emplace_back(path, result);
  return result;
}

SeriesSums& SeriesTable::AddLifetime(Series series, uint64_t count, uint64_t bytes,
                                     model::DurationNs time) {
  series.flags |= kLifetime;
  SeriesSums& sum = sums_[Intern(series)];
  sum.count += count;
  sum.bytes += bytes;
  // Unsigned, as a damaged dump may make it overflow.
  sum.time = static_cast<int64_t>(static_cast<uint64_t>(sum.time) + time);
  return sum;
}

void SeriesTable::Seal() {
  ids_ = decltype(ids_)();
  series_.shrink_to_fit();
  sums_.shrink_to_fit();
}

}  // namespace uctrace::exports::report
