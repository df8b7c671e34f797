// The model in words, so that dumps, logs and commands say each thing in the same way.
// Every function here returns text that is safe to print: what came from a process is escaped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.h"

namespace uctrace::model {

// ---- Plain values (text.cc) ----

// Escapes control characters, marks that reorder text and invalid UTF-8 as \n, \t, \r or \xNN.
// The result is valid UTF-8 on one line, and escaping it again changes nothing.
std::string Printable(std::string_view untrusted);

std::string HexText(uint64_t value);            // "0x7f3a"
std::string SizeText(uint64_t bytes);           // "8 B", "4.0 MiB"; "unknown size"
std::string DurationText(DurationNs duration);  // "120 ns", "3.2 us", "1.5 s", "5m 12s", "2h 3m"
std::string CountText(uint64_t count, std::string_view noun);  // "1 rank", "2 ranks"

// In local time.
std::string TimeText(TimeNs time);         // "2026-12-25 06:16:19"
std::string PreciseTimeText(TimeNs time);  // "2026-12-25 06:16:19.123.456"
std::string CompactTimeText(TimeNs time);  // "20261225061619123456"

// In any order, with or without repeats.
std::string RangesText(std::vector<int32_t> numbers);  // "0,2-511"
std::string RanksText(std::vector<int32_t> ranks);     // "rank 3", "ranks 0,2-511"

// A function's name without parameters, template arguments and anonymous namespaces.
std::string ShortName(std::string_view function);

// ---- Names (names.cc) ----

std::string SignalName(int32_t signal);     // "SIGSEGV", "signal 77"
std::string UcsStatusName(int32_t status);  // "UCS_ERR_CANCELED", "UCS status -41"

// These are stored in manifests and shown in JSON: they must not change.
std::string_view Name(DumpKind kind);      // "schedule", "stackcore", "exit"
std::string_view Name(DumpReason reason);  // "ended", "error", "stall", "requested", ...
std::string_view Name(Drop cause);         // "channel_tags"
std::string_view Name(Layer layer);        // "mpi"; see also LayerName
std::string_view Name(HandleKind kind);    // "communicator"
std::string_view Name(Reduction op);       // "MPI_SUM"; empty for kNone
std::string_view Name(MpiPhase phase);     // "running"
std::string_view Name(MemoryKind kind);    // "host"

std::string_view LayerName(const Op& op);       // "mpi", or what the segment calls another layer.
std::string LayerTitle(std::string_view name);  // "MPI". Another layer's name stays as it is.

// The inverse of Name.
template <typename Enum>
std::optional<Enum> FromName(std::string_view name) {
  for (uint8_t value = 0; value < 32; ++value) {
    if (name != "unknown" && Name(static_cast<Enum>(value)) == name) {
      return static_cast<Enum>(value);
    }
  }
  return std::nullopt;
}

// What was counted, to follow a number: "messages counted without their tag".
std::string_view DropText(Drop cause);

// ---- Parts of a process (describe.cc) ----

// The path of its script, or else of its executable. It is not escaped.
std::string_view ProgramOf(const Process& process);

uint32_t SpawnOf(const Process& process);  // 0 unless MPI_Comm_spawn started it.

const Comm* FindComm(const Process& process, uint32_t comm);  // Null if it has no row.

// "MPI_COMM_WORLD", the name that the program gave it, "communicator #5", "window #7".
std::string CommName(const Process& process, uint32_t comm);

std::string PeerText(int32_t peer);  // "rank 3", "any rank", "MPI_PROC_NULL"
std::string TagText(int32_t tag);    // "tag 7", "any tag"

// "halo.c:17", else "exchange (app+0x11a9)", "app+0x11a9" or "0x7f3a11a9". Empty without an
// address.
std::string FrameText(const Process& process, const Frame& frame);
std::string SiteText(const Process& process, SiteId site);

// "exited with code 3", "killed by SIGSEGV", "killed by SIGKILL (out of memory)".
// "mlx5_0:1 is DOWN (link_downed 2, symbol_error 40)"
std::string PortText(const Adapter& adapter, const Port& port);

std::string DeathText(const Death& death);

// One phrase for each kind of loss: "3 rows changing when read". Empty if nothing was lost.
std::vector<std::string> LossTexts(const Losses& losses);

// Its MPI then has no use for UCX, and the MPI layer is all that there is to record.
bool RunsOverLibfabric(const Process& process);

// One sentence for each layer that is missing from its record.
std::vector<std::string> LayerGaps(const Process& process);

// The function that this process runs for an active-message id; empty if unknown.
std::string HandlerName(const Process& process, uint32_t id);

// ---- Events (arguments.cc) ----

// An event's own arguments and outcome, without its time, name, site or another process's facts:
// "4.0 MiB to rank 1, tag 0, on MPI_COMM_WORLD, took 3.2 us".
std::string ArgumentsText(const Process& process, const Event& event);

}  // namespace uctrace::model
