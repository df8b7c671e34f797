// A made-up rank with rows in every table, and the means to damage it and to check what is read.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "model/process.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {

// What lies in the sample's window of the crashed stack.
inline constexpr std::string_view kSampleStackBytes = "the application's own data";

// It has sent three messages, had an error, and faulted while it waited for a receive.
SegmentBuilder SampleRank(int32_t rank = 0, int32_t world_size = 2,
                          std::string_view job_key = "test:job");

// Changes a few places, most of them numbers, and now and then cuts the end off.
std::string Mutated(std::string bytes, std::mt19937_64& random);

// Follows every id in the process, as its users may without checking, and puts all of it in words.
// Throws if an id leads nowhere or a text is not printable.
std::string Inspect(const model::Process& process);

// The most memory that this process has had so far.
uint64_t PeakMemoryBytes();

}  // namespace uctrace::test
