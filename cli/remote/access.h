// Which nodes to ask, and how: --nodes and the flags that go with it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/remote/host_list.h"

namespace uctrace::cli {

struct Access {
  // In PEM. Without a certificate, each call carries a MUNGE credential.
  std::string authority;
  std::string certificate;
  std::string key;
  uint16_t port = 0;  // Of hosts that are given without one.
  std::chrono::milliseconds patience{0};
};

// Good for one call.
Result<std::string> MungeCredential();

class NodeOptions {
 public:
  void Declare(Options& options);

  bool has_nodes() const { return !hosts_.empty(); }
  // Whether the command line says how to connect.
  bool has_connection() const { return port_ != 0 || !(authority_ + certificate_ + key_).empty(); }

  // Those of --nodes. Else those that Slurm names for `job`, if there is an authority to check them
  // against. Else none: the command is about this node.
  Result<std::vector<Host>> Hosts(const std::string& job) const;

  // Reads and checks the files.
  Result<Access> Resolve() const;

 private:
  std::string AuthorityFile() const;

  std::vector<Host> hosts_;
  uint16_t port_ = 0;
  std::string authority_;
  std::string certificate_;
  std::string key_;
  std::chrono::milliseconds patience_ = std::chrono::seconds(10);
};

}  // namespace uctrace::cli
