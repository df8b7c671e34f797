// Which trace directories a host wrote, so that it finds its own in a work path that many share.
// A note is an empty file: <work path>/.nodes/<host's tag>/<trace directory without "trace_">.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

namespace uctrace::store {

std::string OwnHost();  // As a manifest would name it. Its tag is a digest of that.
std::string OwnBoot();

// A lock holds only within one kernel, and two hosts may have one name.
uint64_t BootTag(std::string_view host, std::string_view boot);

// A dump is worth more than its note, so a failure is ignored.
void NoteTrace(const std::filesystem::path& work_path, const std::string& trace_name);

// The names of the trace directories that this host noted. Some may be gone.
std::set<std::string> NotedTraces(const std::filesystem::path& work_path);

// An earlier uctrace made no notes. Each host looks once for its own among the trace directories
// that no host has noted, notes them, and then calls NoteSearch.
bool HasSearched(const std::filesystem::path& work_path);
std::set<std::string> TracesNotedByAnyHost(const std::filesystem::path& work_path);
void NoteSearch(const std::filesystem::path& work_path);

// Removes the old notes that have no directory: this host's, or those of all.
void RemoveStaleNotes(const std::filesystem::path& work_path, bool of_all_hosts);

}  // namespace uctrace::store
