// The one process of the job that `doctor` records. Being uctrace-ctl itself, it needs no compiler.
#pragma once

#include <string>
#include <vector>

namespace uctrace::cli::doctor {

inline constexpr char kSampleRankFlag[] = "--sample-rank";
inline constexpr char kWithMpi[] = "mpi";
inline constexpr char kWithUcx[] = "ucx";

inline constexpr int kSampleMessages = 3;
inline constexpr int kSampleBytes = 64;
inline constexpr int kNoLibraryStatus = 3;

// `words` are kSampleRankFlag, kWithMpi or kWithUcx, and libraries, of which it takes the first
// that loads. Once it has sent itself its messages it writes a byte to os::kPassedFd, and ends when
// the other end is closed. Returns the exit status.
int RunSampleRank(const std::vector<std::string>& words);

}  // namespace uctrace::cli::doctor
