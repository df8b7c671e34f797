// Makes the rows of kExchanges from the MPI records of a thread that has reached MPI_Finalize.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "recorder/abi_time.h"
#include "recorder/reader/table_view.h"

namespace uctrace::recorder {

class ExchangeList {
 public:
  // In the ring's order. `place` is the record's, from 1.
  void Add(const abi::Record& record, const model::Op& op, size_t place);

  // The newest of each kind, and the collectives beside them.
  std::vector<abi::ExchangeRow> TakeLast(const TableView& sites);

 private:
  // Its steps are twice the place of a record, and one more for an end.
  struct Exchange {
    abi::ExchangeRow row;
    size_t begin = 0;
    size_t end = 0;

    bool IsMessage() const { return row.role != ExchangeRole::kCollective; }
  };

  // A library gives one handle to all that was complete at once, so no record says which call took
  // which. This is such a request, or a call with room for so many of them.
  struct Untracked {
    uint64_t room = 0;
    size_t end = 0;              // Of the call; 0 if the program may go on without them.
    std::optional<size_t> send;  // Of the request, in `all_`.
  };

  using SendKey = std::tuple<uint32_t, uint32_t, int32_t, int32_t>;  // Call, comm, peer and tag.

  void Keep(ExchangeRole role, const abi::Record& record, const model::Op& op, size_t begin,
            size_t end);
  void AddCompletion(const abi::Record& record, const model::Op& op);
  void EndCall(const abi::Record& call, const model::Op& op, size_t place);
  void EndUntrackedSends();
  std::vector<Exchange> ChooseLast();

  std::vector<Exchange> all_;
  std::unordered_map<uint32_t, size_t> posts_;      // The first step of each call.
  std::map<SendKey, std::optional<size_t>> sends_;  // In progress. None if several share the key.
  std::vector<std::optional<size_t>> completed_;    // By the call whose record is yet to come.
  std::vector<Untracked> untracked_;
  bool miscounted_ = false;
};

}  // namespace uctrace::recorder
