#include "analysis/finding.h"

#include <array>
#include <utility>

namespace uctrace::analysis {
namespace {

// Name and title, in the order of FindingKind.
constexpr auto kWords = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"unreachable", "Unreachable"},
    {"mpi-error", "MPI error"},
    {"crash", "Crash"},
    {"early-exit", "Early exit"},
    {"collective-mismatch", "Collective mismatch"},
    {"deadlock", "Deadlock"},
    {"absent-rank", "Absent rank"},
    {"killed", "Killed"},
    {"error-exit", "Error exit"},
    {"inconclusive", "Inconclusive"},
    {"healthy", "Healthy"},
    {"handled-error", "Handled error"},
    {"collective-differs", "Collective differs"},
    {"late-rank", "Late rank"},
    {"serialization", "Serialization"},
    {"slow-transport", "Slow transport"},
    {"shared-core", "Shared core"},
    {"backlog", "Backlog"},
    {"unmatched-message", "Unmatched message"},
    {"handle-leak", "Handle leak"},
    {"settings-differ", "Settings differ"},
    {"ucx-unused", "UCX unused"},
    {"gpu-error", "GPU error"},
    {"gpu-staging", "GPU staging"},
    {"distant-adapter", "Distant adapter"},
    {"idle-gpu", "Idle GPU"},
    {"launcher-mismatch", "Launcher mismatch"},
    {"hot-call", "Hot call"},
    {"type-mismatch", "Type mismatch"},
    {"slowdown", "Slowdown"},
    {"unsafe-send", "Unsafe send"},
});

}  // namespace

std::string_view Name(FindingKind kind) { return kWords.at(static_cast<size_t>(kind)).first; }

std::string_view Title(FindingKind kind) { return kWords.at(static_cast<size_t>(kind)).second; }

}  // namespace uctrace::analysis
