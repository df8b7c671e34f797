// Finds the UCP operations behind the UCT operations that progress has issued, from the clues in
// their records: see abi::kClueOfReceive. It answers only where the clue admits one operation.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>

#include "model/process.h"

namespace uctrace::recorder {

class LateOperations {
 public:
  // Gets a process's events in the order of time, in any number of pieces, and removes their clues.
  void Attribute(const model::Process& process, std::span<model::Event> events);

 private:
  using Id = std::pair<model::SiteId, uint32_t>;  // Its site, which has a thread, and its number.

  void NoteUcp(const model::Process& process, const model::Event& event);
  void NoteUse(const model::Process& process, const model::Event& event);
  const model::Event* OwnerOf(const model::Process& process, const model::Event& late) const;
  const model::Event* ReceiveAt(uint32_t address) const;
  const model::Event* UnsentOf(const model::Process& process, const model::Event& late) const;
  const model::Event* AccessOf(const model::Process& process, const model::Event& late) const;
  bool Leads(const model::Process& process, uint32_t ucp_endpoint, uint32_t uct_endpoint) const;

  std::map<Id, model::Event> receives_;  // Those in flight.
  std::map<Id, model::Event> unsent_;    // Sends of which no transport has taken anything.
  std::deque<model::Event> accesses_;    // The last puts and gets that were not over at once.
  std::set<std::pair<uint32_t, uint32_t>> lanes_;  // UCP and UCT endpoints that were used together.
  model::Event last_call_;                         // The last UCP operation.
  model::Event last_receive_;  // The last that was found. UCP may acknowledge it after its end.
};

}  // namespace uctrace::recorder
