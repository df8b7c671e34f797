#include "analysis/totals/cpus.h"

#include <charconv>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr int32_t kMostCpus = 8192;
// The agent cuts the list short near 2 KiB, and the rest of it may hold any number of CPUs.
constexpr size_t kLongestWholeList = 2000;

}  // namespace

Cpus ParseCpus(std::string_view text) {
  if (text.size() > kLongestWholeList) return {};
  Cpus cpus;
  for (const char* at = text.begin(); at != text.end();) {
    int32_t first = -1;
    at = std::from_chars(at, text.end(), first).ptr;
    int32_t last = first;
    if (at != text.end() && *at == '-') at = std::from_chars(at + 1, text.end(), last).ptr;
    if (first <= (cpus.empty() ? -1 : cpus.back()) || last < first || last >= kMostCpus) return {};
    if (at != text.end() && *at != ',') return {};
    if (at != text.end()) ++at;
    while (first <= last) cpus.push_back(first++);
  }
  return cpus;
}

std::string CpusText(const Cpus& cpus) {
  return (cpus.size() == 1 ? "CPU " : "CPUs ") + model::RangesText(cpus);
}

}  // namespace uctrace::analysis
