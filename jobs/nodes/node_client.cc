#include "jobs/nodes/node_client.h"

#include <fmt/format.h>
#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cstdlib>
#include <thread>

#include "model/text.h"
#include "proto/convert.h"
#include "proto/remote.grpc.pb.h"
#include "proto/stored_dump.h"

namespace uctrace::jobs {
namespace {

using namespace std::chrono_literals;
using Stub = proto::Remote::Stub;
using Clock = std::chrono::system_clock;  // gRPC takes no other.
using grpc::StatusCode;
using std::chrono::milliseconds;

constexpr int kLongestReply = 32 << 20;
constexpr int kDumpTimeoutFactor = 6;  // A node has to read the stacks of all its ranks.
// Less than this counts as silence, or a trickle could go on for ever.
constexpr size_t kLeastProgress = 16 << 10;

void StartGrpc() {
  // Its own resolver passes by the name service, from which clusters take their nodes' names.
  setenv("GRPC_DNS_RESOLVER", "native", /*overwrite=*/0);
  // It would log each failed handshake, with the server's words as they came.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  grpc_init();  // Never undone: shutting down would wait for a name server that is silent.
}

constexpr char kNoRoute[] = "it cannot be reached";

std::string UnreachableText(const std::string& message, const Host& host) {
  const auto has = [&](std::string_view part) { return message.find(part) != std::string::npos; };
  if (has("DNS resolution failed")) return "its name cannot be resolved";
  if (has("Connection refused"))
    return fmt::format(
        "nothing listens at port {}; uctraced must run there, with remote.listen set", host.port);
  if (has("No route to host") || has("Network is unreachable")) return kNoRoute;
  if (has("is not in peer certificate"))
    return "its certificate is for another name; give this one to `uctrace-ctl certificates`";
  if (has("certificate verify failed")) {
    return "its certificate has expired, or is not from the authority of --tls-ca";
  }
  if (has("wrong version number")) return fmt::format("port {} does not speak TLS", host.port);
  if (!has("failed to connect to all addresses")) return "the connection broke: " + Quoted(message);
  return "cannot connect: " + Quoted(message.substr(message.rfind(": ") + 2));
}

std::string FailureText(const grpc::Status& status, const Host& host, milliseconds timeout) {
  switch (status.error_code()) {
    case StatusCode::DEADLINE_EXCEEDED:
      return "no answer for " + model::DurationText(std::chrono::nanoseconds(timeout).count());
    case StatusCode::UNAVAILABLE:
      return UnreachableText(status.error_message(), host);
    case StatusCode::UNAUTHENTICATED:
    case StatusCode::PERMISSION_DENIED:
    case StatusCode::RESOURCE_EXHAUSTED:
      return "refused: " + Quoted(status.error_message());
    case StatusCode::UNIMPLEMENTED:
      return fmt::format("what listens at port {} does not offer uctrace's API", host.port);
    default:
      return "failed: " + Quoted(status.error_message());
  }
}

// One FetchDumps call. It is asynchronous only so that each wait can have a deadline of its own.
class PieceStream {
 public:
  PieceStream(Stub& stub, grpc::ClientContext& context, const proto::FetchRequest& request,
              milliseconds timeout)
      : context_(context),
        timeout_(timeout),
        reader_(stub.AsyncFetchDumps(&context, request, &queue_, this)),
        open_(Await()) {}
  PieceStream(const PieceStream&) = delete;
  PieceStream& operator=(const PieceStream&) = delete;

  bool Read(proto::Piece& piece) {
    if (!open_ || silent_) return false;
    reader_->Read(&piece, this);
    open_ = Await();
    if (!open_) return false;
    progress_ += piece.data().size();
    if (progress_ >= kLeastProgress || piece.has_checksum() || !piece.error().empty()) {
      progress_ = 0;
      left_ = timeout_;
    }
    return true;
  }

  grpc::Status Finish() {
    if (open_) context_.TryCancel();
    grpc::Status status;
    reader_->Finish(&status, this);
    Await();
    queue_.Shutdown();
    return silent_ ? grpc::Status(StatusCode::DEADLINE_EXCEEDED, "") : status;
  }

 private:
  // Only the time spent here counts, since a slow disk is not the node's fault.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    const auto start = std::chrono::steady_clock::now();
    if (left_ <= 0s ||
        queue_.AsyncNext(&tag, &ok, Clock::now() + left_) == grpc::CompletionQueue::TIMEOUT) {
      silent_ = true;
      context_.TryCancel();
      queue_.Next(&tag, &ok);
    }
    left_ -= std::chrono::steady_clock::now() - start;
    return ok;
  }

  grpc::ClientContext& context_;
  const milliseconds timeout_;
  Clock::duration left_ = timeout_;
  size_t progress_ = 0;
  bool silent_ = false;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::ClientAsyncReader<proto::Piece>> reader_;
  bool open_;
};

std::shared_ptr<grpc::Channel> Connect(const Access& access, const Host& host) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLongestReply);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // A MUNGE credential is good only once.
  // It would unpack a compressed message whatever its size. Pieces bring their own compression.
  arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  arguments.SetInt(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // This is also how long a connection may take, which the call's deadline should decide.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                   static_cast<int>(2 * access.timeout.count()) + 1000);
  std::string target = "dns:///" + host.Text();
  if (const size_t zone = target.find('%'); zone != std::string::npos)
    target.insert(zone + 1, "25");
  return grpc::CreateCustomChannel(
      target, grpc::SslCredentials({access.authority, access.key, access.certificate}), arguments);
}

}  // namespace

std::string Quoted(std::string_view untrusted) {
  constexpr size_t kLongest = 400;
  return model::Printable(untrusted.substr(0, kLongest)) +
         (untrusted.size() > kLongest ? "..." : "");
}

struct NodeClient::Connection {
  std::shared_ptr<grpc::Channel> channel;
  Stub stub{channel};
};

NodeClient::NodeClient(const Access& access, Host host) : access_(access), host_(std::move(host)) {
  [[maybe_unused]] static const bool started = (StartGrpc(), true);
  if (host_.port == 0) host_.port = access.port;
}

NodeClient::~NodeClient() = default;

// A node that is at one of its limits is asked again, for as long as it could have been silent.
template <typename Attempt>
Status NodeClient::Call(milliseconds timeout, const Attempt& attempt) {
  if (!connection_) connection_ = std::make_unique<Connection>(Connect(access_, host_));
  const auto deadline = std::chrono::steady_clock::now() + access_.timeout;
  for (milliseconds pause = 100ms;; pause *= 2) {
    grpc::ClientContext context;
    if (access_.certificate.empty()) {
      const Result<std::string> credential = MungeCredential();
      if (!credential) return credential.error();
      context.AddMetadata(proto::kAuthorizationHeader, proto::kMungeScheme + *credential);
    }
    bool repeatable = true;
    const grpc::Status status = attempt(context, repeatable);
    if (status.ok()) return Ok{};
    const bool connected = connection_->channel->GetState(false) == GRPC_CHANNEL_READY;
    if (status.error_code() == StatusCode::UNAVAILABLE) connection_.reset();
    if (status.error_code() != StatusCode::RESOURCE_EXHAUSTED || !repeatable ||
        std::chrono::steady_clock::now() + pause > deadline) {
      const std::string text = FailureText(status, host_, timeout);
      // A host that has taken the connection is slow at worst.
      const bool silent =
          text == kNoRoute || (status.error_code() == StatusCode::DEADLINE_EXCEEDED && !connected);
      return Error{text, silent ? ErrorCode::kGone : ErrorCode::kOther};
    }
    std::this_thread::sleep_for(pause);
  }
}

template <typename Reply, typename Request, typename Method>
Result<Reply> NodeClient::Ask(Method method, const Request& request, milliseconds timeout) {
  Reply reply;
  const Status status = Call(timeout, [&](grpc::ClientContext& context, bool& /*repeatable*/) {
    context.set_deadline(Clock::now() + timeout);
    return (connection_->stub.*method)(&context, request, &reply);
  });
  if (!status) return status.error();
  return reply;
}

Result<model::Reports> NodeClient::ListProcesses(bool with_totals) {
  proto::ListRequest request;
  request.set_with_totals(with_totals);
  return proto::ToModel(Ask<proto::Reports>(&Stub::ListProcesses, request, access_.timeout));
}

Result<model::Reports> NodeClient::Dump(const model::DumpRequest& request) {
  return proto::ToModel(Ask<proto::Reports>(&Stub::Dump, proto::FromModel(request),
                                            kDumpTimeoutFactor * access_.timeout));
}

Result<model::JobRows> NodeClient::ListHistory(const model::JobFilter& filter) {
  return proto::ReadHistory(filter, [&](const proto::HistoryRequest& request) {
    return Ask<proto::History>(&Stub::ListHistory, request, access_.timeout);
  });
}

Result<std::vector<std::string>> NodeClient::ReadTables(const std::string& job_key) {
  proto::TablesRequest request;
  request.set_job_key(job_key);
  const auto tables = Ask<proto::Tables>(&Stub::ReadTables, request, access_.timeout);
  if (!tables) return tables.error();
  return std::vector(tables->processes().begin(), tables->processes().end());
}

Result<proto::StoredDumps> NodeClient::ListDumps(const proto::ListDumpsRequest& request) {
  return Ask<proto::StoredDumps>(&Stub::ListDumps, request, access_.timeout);
}

Status NodeClient::Fetch(const proto::FetchRequest& request, const PieceTaker& take) {
  Status taken = Ok{};
  const Status status = Call(access_.timeout, [&](grpc::ClientContext& context, bool& repeatable) {
    PieceStream stream(connection_->stub, context, request, access_.timeout);
    for (proto::Piece piece; taken && stream.Read(piece); repeatable = false) taken = take(piece);
    const grpc::Status end = stream.Finish();
    return taken ? end : grpc::Status::OK;
  });
  return taken ? status : taken;
}

}  // namespace uctrace::jobs
