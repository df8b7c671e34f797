// The names of what lies below a work path.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "model/process.h"

namespace uctrace::store {

inline constexpr char kTracesFolder[] = "atrace";
inline constexpr char kManifestFile[] = "manifest.json";
inline constexpr char kTraceFile[] = "trace.bin";
inline constexpr char kStagingPrefix[] = ".staging_";
inline constexpr char kTracePrefix[] = "trace_";
inline constexpr char kSchedulePrefix[] = "schedule_event_";

// Each has a .bin and a .txt file. The first one's .bin also holds the tables.
inline constexpr std::array kStoredLayers = {Layer::kMpi, Layer::kUcp, Layer::kUct};

std::string TraceDirectoryName(const model::Process& process);
std::string EventDirectoryName(const model::Process& process, model::TimeNs time);
std::string BinaryFileName(Layer layer);
std::string StackcoreFileName(const model::Process& process);

bool IsTraceDirectoryName(std::string_view name);
bool IsEventDirectoryName(std::string_view name);
// Aging removes only files with such names, and takes any other for the user's.
bool IsEventFileName(std::string_view name);

// The kernel's word if there is one, else the process's own.
int32_t PidOf(const model::Process& process);

// Null unless the process died of the signal that the agent noted, or in its handler.
const model::Fault* FatalFault(const model::Process& process);

}  // namespace uctrace::store
