// A job without its ranks and times of day: what can be set beside another run.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/event_source.h"
#include "analysis/totals/site_totals.h"

namespace uctrace::analysis {

// Summed over all processes.
struct Tally {
  uint64_t count = 0;
  uint64_t bytes = 0;
  double ns = 0;
  uint64_t smallest = kUnknownBytes;  // These two are the sizes of messages, where known.
  uint64_t largest = 0;

  bool operator==(const Tally&) const = default;
};

struct Profile {
  using Texts = std::map<std::string, std::string>;
  using Key = std::array<std::string, 3>;
  using Tallies = std::map<Key, Tally>;

  size_t processes = 0;
  size_t hosts = 0;
  double run = 0;     // The longest of a rank, in nanoseconds, without MPI_Init and MPI_Finalize.
  double waited = 0;  // The share of the ranks' runs.
  bool whole = true;  // Else `protocols` counts only the events that are kept.

  Texts versions;      // Of MPI, UCX and the agent.
  Texts binaries;      // The path and build id of each loaded file, by its name.
  Texts settings;      // Variables, without those that every launch sets anew; and the CPUs.
  Tallies protocols;   // By call, protocol and transport.
  Tallies transports;  // By transport, device and operation.
  Tallies calls;       // By name.
  Tallies regions;     // By label.
  SiteTotals sites;    // They point into the job.
};

Profile ProfileOf(const model::Job& job, EventSource& source);

// One thing in two runs. It is empty in a run that does not have it.
template <typename Key, typename Value>
struct Pairing {
  Key key;
  std::optional<Value> a;
  std::optional<Value> b;
};

template <typename Key, typename Value>
std::vector<Pairing<Key, Value>> PairUp(const std::map<Key, Value>& a,
                                        const std::map<Key, Value>& b) {
  std::map<Key, Pairing<Key, Value>> both;
  for (const auto& [key, value] : a) both[key].a = value;
  for (const auto& [key, value] : b) both[key].b = value;
  std::vector<Pairing<Key, Value>> rows;
  rows.reserve(both.size());
  for (auto& [key, row] : both) rows.push_back({key, std::move(row.a), std::move(row.b)});
  return rows;
}

using TextPairing = Pairing<std::string, std::string>;
using TallyPairing = Pairing<Profile::Key, Tally>;

struct Comparison {
  // Only what differs.
  std::vector<TextPairing> versions;  // With the binaries that both runs loaded.
  std::vector<TextPairing> settings;
  // All rows, the largest change first: of bytes in these two, and of time in the rest.
  std::vector<TallyPairing> protocols;
  std::vector<TallyPairing> transports;
  std::vector<TallyPairing> calls;
  std::vector<TallyPairing> regions;
  std::vector<TallyPairing> sites;    // By call and site.
  std::vector<TallyPairing> phases;   // The time outside MPI, by the calls before and after it.
  std::optional<TallyPairing> cause;  // The phase that explains a change of the run's length.
};

Comparison Compare(const Profile& a, const Profile& b);

}  // namespace uctrace::analysis
