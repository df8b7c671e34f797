// How the search for a job tells of its progress, and of trouble that does not stop it. Nothing in
// jobs/ prints: without an observer, it is silent.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/job.h"

namespace uctrace::jobs {

class Progress {
 public:
  enum class Unit : uint8_t { kNodes, kBytes, kEvents };

  virtual ~Progress() = default;
  virtual void Advance(uint64_t /*amount*/) {}  // From any thread.
};

struct Observer {
  std::function<void(std::string_view)> note;
  std::function<std::unique_ptr<Progress>(std::string label, uint64_t total, Progress::Unit)> begin;
};

// For the whole process. Returns the one before.
Observer SetObserver(Observer observer);

void Note(std::string_view message);
void NoteFirstFew(const std::vector<std::string>& messages);
void NoteProblems(const std::vector<model::Problem>& problems);
std::unique_ptr<Progress> BeginProgress(std::string label, uint64_t total, Progress::Unit unit);

}  // namespace uctrace::jobs
