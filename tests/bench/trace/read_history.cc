// Usage: read_history EVENT_DIRECTORY...
// Reads all events, and prints how many there are, how many are MPI_Send, how many lie in gaps,
// and the processor time in seconds.
#include <cinttypes>
#include <cstdio>
#include <ctime>

#include "store/catalog/process_history.h"
#include "store/store.h"

int main(int argc, char** argv) {
  namespace store = uctrace::store;
  uint64_t events = 0;
  uint64_t sends = 0;
  uint64_t missing = 0;
  for (const char* directory : std::vector(argv + 1, argv + argc)) {
    const auto process = store::LoadProcess(directory, uctrace::recorder::Parts::kTables);
    auto history = process ? store::ProcessHistory::Open(directory) : process.error();
    if (!history) {
      std::fprintf(stderr, "%s: %s\n", directory, history.error().message.c_str());
      return 1;
    }
    for (store::HistoryPiece piece; history->Next(piece);) {
      events += piece.events.size();
      for (const auto& event : piece.events) {
        sends += process->op(event.op).name == std::string_view("MPI_Send") ? 1 : 0;
      }
      for (const auto& gap : piece.gaps) missing += gap.records;
    }
  }
  std::printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %.3f\n", events, sends, missing,
              static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}
