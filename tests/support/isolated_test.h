// The fixture for every test that starts MPI, UCX or a daemon.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/files.h"

namespace uctrace::test {

// Gives a test a machine of its own, as root or through a user namespace:
//  - a network with only `lo`, System V IPC, and an empty /dev/shm, /run, /var/tmp,
//    /etc/uctrace and /var/log/uctrace;
//  - HOME, TMPDIR, XDG_RUNTIME_DIR and the working directory in a scratch directory;
//  - no UCTRACE_*, UCX, MPI or Slurm variables, and no core files;
//  - a pid namespace, so that no process outlives the test, even if the test crashes.
//
// The work is done by the constructor, so a derived fixture may use SetUp and TearDown freely.
// The first such test of a program forks it: no thread may be running then.
class IsolatedTest : public testing::Test {
 protected:
  IsolatedTest();
  ~IsolatedTest() override;

  const std::filesystem::path& scratch() const { return scratch_.path(); }

  // A work path that does not exist yet.
  std::filesystem::path work() const { return scratch_ / "work"; }

 private:
  ScratchDirectory scratch_;
};

}  // namespace uctrace::test
