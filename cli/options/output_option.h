// For the commands that make a file to hand on: it may hold what the job's processes printed.
#pragma once

#include "cli/command.h"
#include "model/job.h"

namespace uctrace::cli {

class OutputOption {
 public:
  void Declare(Options& options) {
    options.Flag("--without-output", left_out_, "Leave out what the job's processes printed last");
  }

  bool left_out() const { return left_out_; }

  void Apply(model::Job& job) const {
    if (!left_out_) return;
    for (model::Process& process : job.processes) process.out = process.err = {};
    for (auto& earlier : job.earlier) {
      if (earlier) earlier->out = earlier->err = {};
    }
  }

  static constexpr char kNotice[] =
      "It includes the last lines that the job printed; --without-output leaves them out.\n";

 private:
  bool left_out_ = false;
};

}  // namespace uctrace::cli
