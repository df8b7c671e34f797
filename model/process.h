// One process at one instant.
//
// Whoever builds a Process makes every id in it a valid index. Vectors that ids point into begin
// with a blank element 0, which stands for "none" and for ids that pointed nowhere.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/application.h"
#include "model/code.h"
#include "model/dump.h"
#include "model/ending.h"
#include "model/event.h"
#include "model/fact_table.h"
#include "model/mpi_state.h"
#include "model/ucx_state.h"

namespace uctrace::model {

// A call site of one thread, with its lifetime totals.
struct Site {
  OpId op = 0;
  uint16_t thread = 0;
  Frame frame;  // pc is 0 if there is no address. A site in a script has a location all the same.
  uint64_t count = 0;
  uint64_t fruitless = 0;
  uint64_t bytes = 0;
  DurationNs time = 0;
  SharedList<Frame> callers;  // Above `frame`, innermost first, if UCTRACE_BACKTRACE asked.
  DurationNs outside = 0;     // From the end of the thread's previous call to each of these.
};

struct Losses {
  uint64_t overwritten = 0;  // Records that a wrapped ring no longer holds, nor a trace.
  uint64_t unsettled = 0;    // Rows that were changing when they were read.
  uint64_t malformed = 0;    // Rows and records that made no sense.
  std::array<uint64_t, kDropKinds> dropped{};

  uint64_t operator[](Drop cause) const { return dropped[static_cast<size_t>(cause)]; }
};

struct Process {
  int32_t own_pid = 0;  // As the process saw it; Dump::pid is the kernel's word.
  int32_t loader_pid = 0;
  int32_t loader_pgid = 0;
  TimeNs loader_time = 0;
  TimeNs start_time = 0;
  // A job with several worlds numbers their ranks one after the other, and so do all peers here.
  int32_t rank = -1;
  int32_t world_size = 0;  // Up to the end of its own world.
  int32_t first_rank = 0;  // Of its own world.
  bool alone = false;      // The launcher started `world_size`, but MPI made this one rank 0 of 1.
  MpiPhase mpi_phase = MpiPhase::kNotStarted;
  ThreadLevel thread_level = ThreadLevel::kSingle;
  uint32_t application_threads = 0;  // An upper bound on those alive; 0 if unknown.
  FactTable facts;

  std::shared_ptr<const OpTable> ops;  // Shared by the processes of one agent build.
  std::vector<Module> modules;
  std::vector<Site> sites{1};
  std::vector<Predecessor> predecessors;  // Sorted by site.
  std::vector<Thread> threads;
  Shared<Scheduling> scheduling;

  std::vector<Channel> channels;          // Sorted by comm, peer and tag.
  std::vector<RetiredTags> retired_tags;  // Likewise.
  std::vector<Signature> signatures{1};
  std::vector<Exchange> exchanges;  // Sorted by Key.
  std::vector<Request> requests;
  std::vector<Comm> comms;  // Sorted by comm.
  std::vector<CollectiveSite> collective_sites;
  std::vector<HandleSite> handle_sites;
  std::vector<Failure> failures;  // Oldest first.
  uint64_t failure_count = 0;

  std::vector<Interface> interfaces{1};
  std::vector<UctEndpoint> uct_endpoints{1};
  std::vector<UcpEndpoint> ucp_endpoints{1};
  std::vector<Handler> handlers;
  std::vector<Traffic> traffic;

  std::vector<Gpu> gpus{1};
  std::vector<GpuTraffic> gpu_traffic;

  std::vector<std::string> labels{1};
  std::vector<LabelTotal> label_totals;
  std::vector<TraceObject> objects;

  std::optional<Abort> abort;
  TimeNs exit_time = 0;  // When it began to exit.
  int32_t noted_exit_code = 0;
  SiteId exit_site = 0;  // Format 1.1 has the stack of an exit() here, and not in the dump.
  std::optional<Fault> fault;
  std::optional<Termination> termination;
  std::optional<BadCopy> bad_copy;
  Shared<Exception> exception;
  Output out;
  Output err;

  // In time order, a call before what it caused. Includes unfinished calls and open poll runs.
  // Empty if only the tables were loaded.
  std::vector<Event> events;
  std::map<Layer, uint64_t> undecoded;  // Older records that the caller did not ask for.
  std::vector<std::string> texts{1};    // What the records of trace objects among them say.
  Losses losses;
  Dump dump;

  const Op& op(OpId id) const { return (*ops)[id]; }

  std::string_view Fact(std::string_view key) const { return facts.ValueOf(key); }
};

}  // namespace uctrace::model
