// Sets of CPUs, as the kernel lists them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace uctrace::analysis {

using Cpus = std::vector<int32_t>;  // In ascending order.

// "0-3,8". Empty if it is no such list.
Cpus ParseCpus(std::string_view text);

std::string CpusText(const Cpus& cpus);  // "CPU 3", "CPUs 0-3,8"

}  // namespace uctrace::analysis
