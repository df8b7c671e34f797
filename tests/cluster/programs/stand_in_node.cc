// Usage: stand_in_node PORT CERTIFICATE_DIRECTORY WORK_PATH HABIT
// Serves a work path on loopback as a daemon would, except for one bad habit. It prints "ready",
// and then what it is asked to send.
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <xxhash.h>
#include <zstd.h>

#include <fstream>
#include <iostream>
#include <set>
#include <sstream>
#include <thread>

#include "proto/remote.grpc.pb.h"
#include "proto/stored_dump.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using grpc::ServerContext;
using grpc::Status;
using Writer = grpc::ServerWriter<proto::Piece>;

constexpr char kControls[] = "\033]0;title\007\r\n\xc2\x9b";
constexpr size_t kPieceBytes = 100;

std::string Read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string Zeros(size_t count) {
  std::string frame(ZSTD_compressBound(count), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), std::string(count, 0).data(), count, 1));
  return frame;
}

Status AwaitCancel(const ServerContext& context) {
  while (!context.IsCancelled()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return Status::CANCELLED;
}

class StandIn : public proto::Remote::Service {
 public:
  StandIn(const fs::path& work_path, std::string habit)
      : dumps_(store::Scan({work_path})->jobs.at(0).dumps), habit_(std::move(habit)) {}

 private:
  bool Has(std::string_view habit) const { return habit_ == habit; }
  bool HasOnce(std::string_view habit) { return Has(habit) && !shown_.exchange(true); }

  proto::Reports Living() const {
    const store::DumpEntry& dump = dumps_.front();
    proto::Reports reports;
    proto::Report& report = *reports.add_reports();
    report.set_pid(dump.pid);
    report.set_segment(std::to_string(dump.pid));
    proto::Process& process = *report.mutable_process();
    process.set_job_key(dump.job_key);
    process.set_host(dump.host);
    process.set_start_time_ns(Has("absurd-process") ? INT64_MAX : dump.start_time);
    process.set_rank(dump.rank);
    process.set_world_size(dump.world_size);
    process.set_mpi_phase(proto::Process::RUNNING);
    process.set_program(kControls);
    process.mutable_call()->set_name(kControls);
    return reports;
  }

  Status ListProcesses(ServerContext* context, const proto::ListRequest* /*request*/,
                       proto::Reports* reply) override {
    if (Has("silent")) return AwaitCancel(*context);
    if (Has("refuses")) return {grpc::PERMISSION_DENIED, std::string("go away") + kControls};
    if (HasOnce("busy-once")) return {grpc::RESOURCE_EXHAUSTED, "busy"};
    if (Has("runs") || Has("cannot-dump") || Has("absurd-process")) *reply = Living();
    return Status::OK;
  }

  Status Dump(ServerContext* /*context*/, const proto::DumpRequest* /*request*/,
              proto::Reports* reply) override {
    *reply = Living();
    proto::Report& report = *reply->mutable_reports(0);
    Has("runs") ? report.set_directory(kControls) : report.set_error(kControls);
    report.add_warnings(kControls);
    return Status::OK;
  }

  Status ListDumps(ServerContext* /*context*/, const proto::ListDumpsRequest* /*request*/,
                   proto::StoredDumps* reply) override {
    for (const store::DumpEntry& entry : dumps_) {
      proto::StoredDump& dump = *reply->add_dumps() = proto::FromEntry(entry);
      dump.set_id(entry.directory);
      for (const auto& file : fs::directory_iterator(entry.directory)) {
        dump.set_bytes(dump.bytes() + file.file_size());
      }
      if (Has("huge")) dump.set_bytes(UINT64_MAX);
      if (Has("short")) dump.set_bytes(dump.bytes() + 1);
      if (Has("trace-outside")) dump.set_trace_directory("trace_1/../../..");
      if (Has("event-outside")) dump.set_event_directory("../../../exit_event_1");
      if (Has("runs")) dump.set_job_name(kControls);
    }
    if (Has("runs")) reply->add_problems(kControls);
    return Status::OK;
  }

  // True if the habit has taken the place of the dump.
  bool SendNonsense(proto::Piece piece, Writer& writer) const {
    piece.set_file("manifest.json");
    if (Has("endless") || Has("huge") || Has("bomb")) {
      piece.set_zstd(true);
      piece.set_data(Zeros(Has("bomb") ? 32 * proto::kLargestPiece : 1000));
      while (writer.Write(piece)) piece.set_offset(piece.offset() + 1000);
    } else if (Has("many-files")) {
      piece.set_checksum(XXH3_64bits("", 0));
      for (int number = 0; writer.Write(piece); ++number) piece.set_file(std::to_string(number));
    } else if (Has("trickle")) {
      while (writer.Write(piece)) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    } else {
      return false;
    }
    return true;
  }

  void Spoil(proto::Piece& piece) {
    if (habit_.starts_with("name=")) piece.set_file(habit_.substr(habit_.find('=') + 1));
    if (Has("gap")) piece.set_offset(piece.offset() + (uint64_t{1} << 40));
    if (Has("unasked")) piece.set_dump("another");
    if (Has("corrupt") || HasOnce("corrupt-once")) piece.mutable_data()->front() ^= 1;
  }

  Status SendDump(const proto::FetchRequest::Wanted& wanted, ServerContext& context,
                  Writer& writer) {
    proto::Piece piece;
    piece.set_dump(wanted.id());
    if (SendNonsense(piece, writer)) return Status::CANCELLED;
    if (Has("loses-last") && wanted.id() == dumps_.back().directory) {
      piece.set_error(std::string("aged out") + kControls);
      writer.Write(piece);
      return Status::OK;
    }
    const std::set<fs::path> files(fs::directory_iterator(wanted.id()), {});
    for (const fs::path& file : files) {
      const std::string bytes = Read(file);
      const auto have = wanted.have().find(file.filename());
      piece.clear_checksum();
      for (size_t at = have == wanted.have().end() ? 0 : have->second; !piece.has_checksum();) {
        piece.set_file(file.filename());
        piece.set_offset(at);
        piece.set_data(bytes.substr(at, kPieceBytes));
        at += piece.data().size();
        if (at == bytes.size()) piece.set_checksum(XXH3_64bits(bytes.data(), bytes.size()));
        piece.set_ends_dump(at == bytes.size() && file == *files.rbegin());
        Spoil(piece);
        if (!writer.Write(piece)) return Status::CANCELLED;
        if (file == *files.begin()) continue;
        if (Has("stalls")) return AwaitCancel(context);
        if (HasOnce("breaks-once")) return {grpc::UNAVAILABLE, "restarting"};
      }
    }
    return Status::OK;
  }

  Status FetchDumps(ServerContext* context, const proto::FetchRequest* request,
                    Writer* writer) override {
    for (const proto::FetchRequest::Wanted& wanted : request->dumps()) {
      std::cout << (request->only_tables() ? "tables of " : "all of ") << wanted.id() << '\n'
                << std::flush;
      if (Status sent = SendDump(wanted, *context, *writer); !sent.ok()) return sent;
    }
    return Status::OK;
  }

  const std::vector<store::DumpEntry> dumps_;
  const std::string habit_;
  std::atomic<bool> shown_ = false;
};

}  // namespace
}  // namespace uctrace::test

int main(int argc, char** argv) {
  using uctrace::test::Read;
  if (argc != 5) return 2;
  const std::filesystem::path keys = argv[2];
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({Read(keys / "node.key"), Read(keys / "node.pem")});
  uctrace::test::StandIn service(argv[3], argv[4]);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(std::string("127.0.0.1:") + argv[1], grpc::SslServerCredentials(tls));
  const std::unique_ptr<grpc::Server> server = builder.RegisterService(&service).BuildAndStart();
  if (!server) return 1;
  std::cout << "ready\n" << std::flush;
  server->Wait();
}
