// What the tests of asking other nodes share.
#pragma once

#include <gmock/gmock.h>
#include <pwd.h>
#include <unistd.h>

#include <list>
#include <map>

#include "tests/support/ask.h"

namespace uctrace::test {

// By their paths below the work path. Hidden directories are left out.
using Files = std::map<std::string, std::string>;

inline Files PublishedIn(const std::vector<std::filesystem::path>& work_paths) {
  Files files;
  for (const std::filesystem::path& work : work_paths) {
    for (const char* kind : {"schedule", "stackcore", "exit"}) {
      for (const std::filesystem::path& event : EventDirectories(work, kind)) {
        for (const auto& file : std::filesystem::directory_iterator(event)) {
          files[file.path().lexically_relative(work)] = ReadFile(file);
        }
      }
    }
  }
  return files;
}

// The user has a certificate, which the variables name.
class ClusterTest : public IsolatedTest {
 protected:
  ClusterTest() {
    WriteFile("settings",
              "aging.user.max_age = 0\naging.node.max_age = 0\n");  // Made-up dumps are old.
    setenv("UCTRACE_CONFIG", (scratch() / "settings").c_str(), 1);
    MakeCertificates("keys");
    const std::string own = scratch() / "keys" / getpwuid(geteuid())->pw_name;
    setenv("UCTRACE_TLS_CA", (scratch() / "keys/ca.pem").c_str(), 1);
    setenv("UCTRACE_TLS_CERT", (own + ".pem").c_str(), 1);
    setenv("UCTRACE_TLS_KEY", (own + ".key").c_str(), 1);
  }

  static void Must(const Argv& command) {
    const Outcome outcome = RunCommand(command);
    if (!outcome.ok()) throw std::runtime_error(command[0] + " failed: " + outcome.err);
  }

  static void MakeCertificates(const std::string& directory) {
    const std::string script = UCTRACE_SOURCE_DIR "/tests/support/make-certificates";
    Must({script, directory, getpwuid(geteuid())->pw_name, "--", "node1", "node2", "node3"});
  }

  // Returns when it has printed `text`.
  BackgroundCommand& Start(const Argv& command, std::string_view text) {
    BackgroundCommand& started = running_.emplace_back(command);
    const auto has_spoken = [&] { return (started.out() + started.err()).find(text) != npos; };
    if (!WaitUntil([&] { return has_spoken() || !started.Running(); }) || !has_spoken()) {
      throw std::runtime_error(command[0] + " did not start: " + started.err());
    }
    return started;
  }

  BackgroundCommand& StartDaemon(const Argv& prefix, const std::string& address, const Argv& flags,
                                 const std::string& keys = "keys") {
    const std::filesystem::path folder = scratch() / keys;
    return Start(Concat({prefix,
                         {DaemonPath(), "--listen", address, "--tls-ca", folder / "ca.pem",
                          "--tls-cert", folder / "node.pem", "--tls-key", folder / "node.key"},
                         flags}),
                 address);
  }

  static constexpr size_t npos = std::string::npos;

 private:
  std::list<BackgroundCommand> running_;
};

}  // namespace uctrace::test
