#include "daemon/api/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <thread>

#include "daemon/dump/describe.h"
#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "proto/convert.h"
#include "proto/health.pb.h"
#include "proto/remote.grpc.pb.h"
#include "proto/stored_dump.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using grpc::ServerContext;
using grpc::StatusCode;
using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;

constexpr int kLongestRemoteRequest = 1 << 20;
constexpr int kLongestReply = 64 << 20;
constexpr int kMostStreamsPerConnection = 16;
constexpr int kMostThreads = 256;
constexpr size_t kMostBufferBytes = 256 << 20;
constexpr int kHandshakeMs = 10'000;
constexpr int kIdleMs = 60'000;
constexpr int kKeepaliveMs = 30'000;  // A caller that was cut off gives its reader back.
constexpr auto kRemoteShutdownGrace = 2s;
constexpr auto kShortestInterval = 200ms;

std::string Header(const Metadata& metadata, const char* name) {
  const auto found = metadata.find(name);
  return found == metadata.end() ? "" : std::string(found->second.begin(), found->second.end());
}

grpc::Status Refuse(uint32_t uid, const std::string& peer, StatusCode code,
                    const std::string& why) {
  Count(Metric::kRefusedCalls);
  LogRefusal(uid, "refused a call from " + peer + ": " + why);
  return {code, why};
}

// Every call passes it once.
class Gate : public grpc::AuthMetadataProcessor {
 public:
  Gate(const Trust& trust, Admission& admission) : identities_(trust), admission_(admission) {}

  grpc::Status Admit(const Metadata& metadata, const grpc::AuthContext& context,
                     const std::string& peer, uint32_t& uid) const {
    std::string chain;
    for (const char* name :
         {GRPC_X509_PEM_CERT_PROPERTY_NAME, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME}) {
      for (const grpc::string_ref& pem : context.FindPropertyValues(name)) {
        chain.append(pem.begin(), pem.end());
      }
    }
    const Identity identity = identities_.Of(chain, Header(metadata, proto::kAuthorizationHeader));
    if (identity.refusal != Identity::Refusal::kNone) {
      const bool denied = identity.refusal == Identity::Refusal::kDenied;
      return Refuse(kUnknownUser, peer,
                    denied ? StatusCode::PERMISSION_DENIED : StatusCode::UNAUTHENTICATED,
                    identity.why);
    }
    uid = identity.uid;
    const Status paid = admission_.TakeRemoteCall(uid, os::Clock::now());
    return paid ? grpc::Status::OK
                : Refuse(uid, peer, StatusCode::RESOURCE_EXHAUSTED, paid.error().message);
  }

  // For reflection and health. Our own handlers need the identity, and so call Admit themselves.
  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* context,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const std::string own = std::string("/") + proto::Remote::service_full_name() + "/";
    uint32_t uid = 0;
    return Header(metadata, ":path").starts_with(own)
               ? grpc::Status::OK
               : Admit(metadata, *context, "a client of reflection or health", uid);
  }

 private:
  const Identities identities_;
  Admission& admission_;
};

class Server final : public RemoteServer, proto::Remote::Service {
 public:
  Server(const Trust& trust, Node& node, Admission& admission, Archive& archive)
      : node_(node),
        admission_(admission),
        archive_(archive),
        gate_(std::make_shared<Gate>(trust, admission)) {
    grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY);
    tls.pem_key_cert_pairs.push_back({trust.key, trust.certificate});
    const std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(tls);
    credentials->SetAuthMetadataProcessor(gate_);
    grpc::EnableDefaultHealthCheckService(true);
    std::ignore =
        grpc::health::v1::HealthCheckRequest::descriptor();  // Links it in, for reflection.
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(kLongestRemoteRequest).SetMaxSendMessageSize(kLongestReply);
    builder.SetResourceQuota(
        grpc::ResourceQuota().SetMaxThreads(kMostThreads).Resize(kMostBufferBytes));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostStreamsPerConnection);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
  }

  ~Server() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kRemoteShutdownGrace);
    server_.reset();
  }

  bool started() const { return server_ != nullptr; }

  void Adopt(os::ScopedFd connection) override {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.fd = connection.Release();
    parameters.listener_fd = parameters.fd;  // Newer gRPCs demand one, and only pass it on.
    acceptor_->HandleNewConnection(&parameters);
  }

 private:
  using Handler = std::function<grpc::Status(const Caller&)>;

  grpc::Status AsCaller(ServerContext* context, Resource resource, const Handler& handler) {
    Caller caller{.cancelled = [context] { return context->IsCancelled(); }};
    grpc::Status admitted = gate_->Admit(context->client_metadata(), *context->auth_context(),
                                         context->peer(), caller.uid);
    if (!admitted.ok()) return admitted;
    const Result<Admission::Ticket> ticket = admission_.Take(caller.uid, resource);
    if (ticket) return handler(caller);
    return Refuse(caller.uid, context->peer(), StatusCode::RESOURCE_EXHAUSTED,
                  ticket.error().message);
  }

  template <typename Reply, typename Make>
  grpc::Status Answer(ServerContext* context, Resource resource, Reply* reply, const Make& make) {
    return AsCaller(context, resource, [&](const Caller& caller) {
      *reply = make(caller);
      return grpc::Status::OK;
    });
  }

  grpc::Status GetInfo(ServerContext* context, const proto::InfoRequest* /*request*/,
                       proto::Info* reply) override {
    return Answer(context, Resource::kRemoteCalls, reply, [&](const Caller& caller) {
      return proto::FromModel(InfoFor(caller.uid, *node_.config()));
    });
  }

  grpc::Status ListProcesses(ServerContext* context, const proto::ListRequest* request,
                             proto::Reports* reply) override {
    return Answer(context, request->with_totals() ? Resource::kReaders : Resource::kRemoteCalls,
                  reply, [&](const Caller& caller) {
                    return proto::FromModel(node_.List(caller.uid, proto::ToModel(request->scope()),
                                                       request->with_totals(), caller.cancelled));
                  });
  }

  grpc::Status Dump(ServerContext* context, const proto::DumpRequest* request,
                    proto::Reports* reply) override {
    return AsCaller(context, Resource::kRemoteCalls, [&](const Caller& caller) -> grpc::Status {
      if (!request->work_path().empty()) {
        return {StatusCode::INVALID_ARGUMENT, "a caller over TCP cannot choose the work path"};
      }
      *reply = proto::FromModel(node_.Dump(caller.uid, proto::ToModel(*request)));
      return grpc::Status::OK;
    });
  }

  grpc::Status ListHistory(ServerContext* context, const proto::HistoryRequest* request,
                           proto::History* reply) override {
    return AsCaller(context, Resource::kReaders, [&](const Caller& caller) -> grpc::Status {
      const Result<model::JobPage> page =
          node_.history().Page(caller.uid, proto::ToModel(*request), request->page());
      if (!page) return {StatusCode::INTERNAL, page.error().message};
      *reply = proto::FromModel(*page);
      return grpc::Status::OK;
    });
  }

  grpc::Status ReadTables(ServerContext* context, const proto::TablesRequest* request,
                          proto::Tables* reply) override {
    return AsCaller(context, Resource::kReaders, [&](const Caller& caller) {
      for (std::string& one : node_.Tables(caller.uid, request->job_key())) {
        reply->add_processes(std::move(one));
      }
      return grpc::Status::OK;
    });
  }

  grpc::Status ListJobs(ServerContext* context, const proto::ListJobsRequest* /*request*/,
                        proto::StoredJobs* reply) override {
    return Answer(context, Resource::kReaders, reply,
                  [&](const Caller& caller) { return archive_.ListJobs(caller); });
  }

  grpc::Status ListDumps(ServerContext* context, const proto::ListDumpsRequest* request,
                         proto::StoredDumps* reply) override {
    return Answer(context, Resource::kReaders, reply,
                  [&](const Caller& caller) { return archive_.ListDumps(caller, *request); });
  }

  grpc::Status FetchDumps(ServerContext* context, const proto::FetchRequest* request,
                          grpc::ServerWriter<proto::Piece>* writer) override {
    return AsCaller(context, Resource::kReaders, [&](const Caller& caller) -> grpc::Status {
      if (request->dumps_size() > proto::kMostDumpsPerFetch) {
        return {StatusCode::INVALID_ARGUMENT,
                "a call takes at most " + std::to_string(proto::kMostDumpsPerFetch) + " dumps"};
      }
      const Status sent = archive_.Fetch(
          caller, *request, [&](const proto::Piece& piece) { return writer->Write(piece); });
      return sent ? grpc::Status::OK : grpc::Status(StatusCode::ABORTED, sent.error().message);
    });
  }

  grpc::Status WatchCounters(ServerContext* context, const proto::WatchRequest* request,
                             grpc::ServerWriter<proto::Counters>* writer) override {
    const std::chrono::milliseconds asked(request->interval_ms());
    const os::Clock::duration interval = asked == 0ms ? 1s : std::max(asked, kShortestInterval);
    return AsCaller(context, Resource::kReaders, [&](const Caller& caller) {
      while (writer->Write(archive_.Count(caller, request->job_key()))) {
        const os::Clock::time_point next = os::Clock::now() + interval;
        while (os::Clock::now() < next && !caller.cancelled()) {
          std::this_thread::sleep_until(std::min(next, os::Clock::now() + kShortestInterval));
        }
      }
      return grpc::Status::CANCELLED;
    });
  }

  Node& node_;
  Admission& admission_;
  Archive& archive_;
  const std::shared_ptr<Gate> gate_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<RemoteServer> RemoteServer::Start(const Trust& trust, Node& node,
                                                  Admission& admission, Archive& archive) {
  auto server = std::make_unique<Server>(trust, node, admission, archive);
  return server->started() ? std::move(server) : nullptr;
}

}  // namespace uctrace::daemon
