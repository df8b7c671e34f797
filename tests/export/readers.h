// Reads each format back by its published rules, with no code of the exports. A broken rule throws.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace uctrace::test {

void Require(bool holds, const std::string& rule);

using Message = std::tuple<int, int, int, int64_t>;  // Sender, receiver, tag and bytes.

// RFC 4180, with a header.
using Row = std::map<std::string, std::string>;
std::vector<Row> ReadCsv(const std::string& text);

// What `otf2-print --warnings-as-errors` shows, with balanced regions, requests and collectives.
struct Otf2 {
  std::multiset<Message> sent;  // Between the locations that otf2-print finds for the ranks.
  std::multiset<Message> received;
  // By location: "tour/MPI_Bcast: MPI_COLLECTIVE_END Operation: BCAST, ...", with its attributes.
  std::map<uint64_t, std::vector<std::string>> records;
  std::string definitions;
  size_t open_requests = 0;
};
Otf2 ReadOtf2(const std::filesystem::path& anchor);

// Either of Perfetto's formats.
struct Timeline {
  struct Slice {
    std::string process;
    std::string track;
    std::string path;  // Its name, after those of the slices around it: "tour/MPI_Send".
    int64_t time = 0;
    int64_t duration = 0;
    Row arguments;
  };

  // Checks that a track's time does not go back, and that its slices nest. Returns a slice's index.
  size_t Begin(uint64_t track, Slice slice);
  void End(uint64_t track, int64_t time);
  void AddFlowEnd(uint64_t flow, size_t slice, bool starts);
  void Finish() const;

  // As "rank 0 > rank 1". Arrows that have both ends.
  std::multiset<std::string> Arrows() const;
  std::vector<std::string> Paths(const std::string& process) const;

  std::vector<Slice> slices;                            // Instants too.
  std::map<int64_t, std::string> processes;             // By their order.
  std::map<std::string, std::vector<double>> counters;  // By "process/name".
  std::map<uint64_t, size_t> flow_starts;
  std::map<uint64_t, size_t> flow_ends;
  std::map<uint64_t, std::vector<size_t>> open;
  std::map<uint64_t, int64_t> now;
};
Timeline ReadPerfetto(const std::string& bytes);

}  // namespace uctrace::test
