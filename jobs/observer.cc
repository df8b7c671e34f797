#include "jobs/observer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace uctrace::jobs {
namespace {

constexpr size_t kMostNotes = 8;

Observer current;

}  // namespace

Observer SetObserver(Observer observer) { return std::exchange(current, std::move(observer)); }

void Note(std::string_view message) {
  if (current.note) current.note(message);
}

void NoteFirstFew(const std::vector<std::string>& messages) {
  for (size_t i = 0; i < std::min(messages.size(), kMostNotes); ++i) Note(messages[i]);
  if (messages.size() > kMostNotes) {
    Note(fmt::format("and {} more; --format json lists all", messages.size() - kMostNotes));
  }
}

void NoteProblems(const std::vector<model::Problem>& problems) {
  std::vector<std::string> messages;
  for (const model::Problem& problem : problems) {
    std::string& text = messages.emplace_back();
    if (problem.rank >= 0) text = fmt::format("rank {}: ", problem.rank);
    if (problem.message.find(problem.path) == std::string::npos) text += problem.path + ": ";
    text += problem.message;
  }
  NoteFirstFew(messages);
}

std::unique_ptr<Progress> BeginProgress(std::string label, uint64_t total, Progress::Unit unit) {
  return current.begin ? current.begin(std::move(label), total, unit)
                       : std::make_unique<Progress>();
}

}  // namespace uctrace::jobs
