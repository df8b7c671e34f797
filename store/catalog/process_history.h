// All events of one dump, from its trace, its rings and its unfinished calls, in bounded memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "model/gap.h"
#include "model/job.h"
#include "model/result.h"

namespace uctrace::store {

struct HistoryPiece {
  // Each comes no later than the events that follow it in its thread, and as late as that allows.
  std::vector<model::Gap> gaps;
  std::vector<model::Event> events;  // Ordered like Process::events, within and across pieces.
  std::vector<std::string> texts;    // As Process::texts, for these events.
};

// What is known of a history without decoding it.
struct HistoryOutline {
  struct Stretch {
    model::TimeNs start = 0;
    uint64_t records = 0;  // None is older than `start`.
  };

  model::TimeNs first = 0;  // Of its events; 0 if it has none.
  model::TimeNs last = 0;
  std::vector<model::Gap> gaps;  // Reading may find more damage.
  std::vector<Stretch> stretches;
};

class ProcessHistory {
 public:
  // Among many, it keeps the rings compressed and holds no descriptor between reads.
  enum class Company : uint8_t { kAlone, kAmongMany };

  static Result<ProcessHistory> Open(const std::filesystem::path& directory,
                                     Company company = Company::kAlone, int32_t first_rank = 0);
  ProcessHistory(ProcessHistory&&) noexcept;
  ~ProcessHistory();

  HistoryOutline Outline() const;

  // Starts again, and passes over most of what lies outside these times.
  void Seek(model::TimeNs since, model::TimeNs until = std::numeric_limits<model::TimeNs>::max());

  // False at the end. It reuses the memory of `piece`.
  bool Next(HistoryPiece& piece);

  // The damage that was found since the last call.
  std::vector<model::Problem> TakeProblems();

 private:
  class Reader;
  explicit ProcessHistory(std::unique_ptr<Reader> reader);

  std::unique_ptr<Reader> reader_;
};

}  // namespace uctrace::store
