// Calls to one node over TCP. See proto/remote.proto for what they mean.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "jobs/nodes/access.h"
#include "model/job_row.h"
#include "model/requests.h"

namespace uctrace::proto {
class FetchRequest;
class ListDumpsRequest;
class Piece;
class StoredDumps;
}  // namespace uctrace::proto

namespace uctrace::jobs {

// What a node says in words, cut to a length that fits a message.
std::string Quoted(std::string_view untrusted);

// All calls share one connection. Errors do not name the node, so that like ones can be grouped.
// Their code is kGone if its host gave no sign of life.
class NodeClient {
 public:
  NodeClient(const Access& access, Host host);  // `access` must outlive it.
  ~NodeClient();
  NodeClient(const NodeClient&) = delete;
  NodeClient& operator=(const NodeClient&) = delete;

  Result<model::Reports> ListProcesses(bool with_totals = false);
  Result<model::Reports> Dump(const model::DumpRequest& request);
  Result<model::JobRows> ListHistory(const model::JobFilter& filter);
  Result<std::vector<std::string>> ReadTables(const std::string& job_key);
  Result<proto::StoredDumps> ListDumps(const proto::ListDumpsRequest& request);

  // Ends with the first error of `take`.
  using PieceTaker = std::function<Status(const proto::Piece&)>;
  Status Fetch(const proto::FetchRequest& request, const PieceTaker& take);

  // The last call lost its connection, or got none. The next one makes another.
  bool disconnected() const { return connection_ == nullptr; }

 private:
  struct Connection;

  template <typename Attempt>
  Status Call(std::chrono::milliseconds timeout, const Attempt& attempt);
  template <typename Reply, typename Request, typename Method>
  Result<Reply> Ask(Method method, const Request& request, std::chrono::milliseconds timeout);

  const Access& access_;
  Host host_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace uctrace::jobs
