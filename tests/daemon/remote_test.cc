// The daemon's side of TCP, asked by a bare gRPC client.
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <xxhash.h>
#include <zstd.h>

#include <csignal>

#include "proto/remote.grpc.pb.h"
#include "store/store.h"
#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using grpc::StatusCode;
using testing::HasSubstr;
using testing::IsEmpty;
using Stub = proto::Remote::Stub;
using Files = std::map<std::string, std::string>;

constexpr char kAddress[] = "localhost:7465";

Files FilesIn(const fs::path& directory) {
  Files files;
  for (const auto& file : fs::directory_iterator(directory)) {
    files[file.path().filename()] = ReadFile(file);
  }
  return files;
}

void MakeCertificates(const Argv& arguments, const std::string& days = "2") {
  const Outcome made =
      RunCommand(Concat({{UCTRACE_SOURCE_DIR "/tests/support/make-certificates"}, arguments}),
                 {.env = {{"DAYS", days}}});
  ASSERT_TRUE(made.ok()) << made;
}

class Remote : public SettingsTest {
 protected:
  Remote() {
    MakeCertificates({"tls", "root", "nobody"});
    Start(Settings());
  }

  std::string Settings() const {
    const std::string tls = scratch() / "tls";
    return "[remote]\nlisten = 127.0.0.1:7465\ntls_ca = " + tls + "/ca.pem\ntls_cert = " + tls +
           "/node.pem\ntls_key = " + tls + "/node.key\n";
  }

  // `who` is the stem of a certificate's files, or empty for none.
  static std::unique_ptr<Stub> As(const std::string& who) {
    grpc::SslCredentialsOptions tls{ReadFile("tls/ca.pem")};
    if (!who.empty()) tls.pem_private_key = ReadFile(who + ".key");
    if (!who.empty()) tls.pem_cert_chain = ReadFile(who + ".pem");
    return Connect(grpc::SslCredentials(tls));
  }

  static std::unique_ptr<Stub> Connect(const std::shared_ptr<grpc::ChannelCredentials>& secret) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return proto::Remote::NewStub(
        grpc::CreateCustomChannel("ipv4:127.0.0.1:7465", secret, arguments));
  }

  static grpc::Status Ping(Stub& stub, const std::string& credential = "") {
    grpc::ClientContext context;
    if (!credential.empty()) context.AddMetadata("authorization", "munge " + credential);
    proto::Info info;
    return stub.GetInfo(&context, {}, &info);
  }

  static std::string Refusal(const std::string& who, const std::string& credential = "") {
    const grpc::Status status = Ping(*As(who), credential);
    EXPECT_EQ(status.error_code(), StatusCode::UNAUTHENTICATED) << status.error_message();
    return status.error_message();
  }

  static std::vector<proto::StoredDump> List(const std::string& who, const std::string& job = "") {
    grpc::ClientContext context;
    proto::ListDumpsRequest request;
    request.set_job(job);
    proto::StoredDumps reply;
    EXPECT_EQ(As(who)->ListDumps(&context, request, &reply).error_message(), "");
    return {reply.dumps().begin(), reply.dumps().end()};
  }

  // Goes on from `files`, and checks each checksum. An error is returned as a file of that name.
  Files Fetch(const std::string& who, const std::string& id, proto::FetchRequest request = {},
              Files files = {}) {
    proto::FetchRequest::Wanted& wanted = *request.add_dumps();
    wanted.set_id(id);
    for (const auto& [name, start] : files) (*wanted.mutable_have())[name] = start.size();
    grpc::ClientContext context;
    const auto stub = As(who);
    const auto stream = stub->FetchDumps(&context, request);
    moved_ = 0;
    for (proto::Piece piece; stream->Read(&piece);) {
      if (!piece.error().empty()) return {{"error", piece.error()}};
      std::string data = piece.data();
      moved_ += data.size();
      if (piece.zstd()) {
        data.resize(1 << 20);
        data.resize(
            ZSTD_decompress(data.data(), data.size(), piece.data().data(), piece.data().size()));
      }
      std::string& file = files[piece.file()];
      EXPECT_EQ(piece.offset(), file.size());
      file += data;
      EXPECT_TRUE(!piece.has_checksum() ||
                  piece.checksum() == XXH3_64bits(file.data(), file.size()));
    }
    EXPECT_EQ(stream->Finish().error_message(), "");
    return files;
  }

  fs::path RecordCrash(const fs::path& work_path) {
    RunCommand(Recorded(work_path, Puppet({"fill=20000", "fault"})));
    return EventDirectories(work_path, "stackcore").at(0);
  }

  size_t moved_ = 0;
};

TEST_F(Remote, RefusesEachBadCertificateAndSaysWhy) {
  EXPECT_TRUE(Ping(*As("tls/root")).ok());
  EXPECT_THAT(Refusal(""), HasSubstr("neither a client certificate nor a MUNGE credential"));
  MakeCertificates({"foreign", "root"});
  EXPECT_THAT(Refusal("foreign/root"),
              HasSubstr("not signed by an authority that this node trusts"));
  EXPECT_THAT(Refusal("tls/node"), HasSubstr("not meant for clients"));
  MakeCertificates({"tls", "stranger"});
  const grpc::Status unknown = Ping(*As("tls/stranger"));
  EXPECT_EQ(unknown.error_code(), StatusCode::PERMISSION_DENIED);
  EXPECT_THAT(unknown.error_message(), HasSubstr("'stranger', who is no user"));
  MakeCertificates({"tls", "root"}, "-1");
  EXPECT_THAT(Refusal("tls/root"), HasSubstr("the client certificate expired on 20"));
  EXPECT_EQ(Ping(*Connect(grpc::InsecureChannelCredentials())).error_code(),
            StatusCode::UNAVAILABLE);
}

TEST_F(Remote, TakesAMungeCredentialOnceAndOnlyIfItWasMadeForUctrace) {
  const auto credential = [](const std::string& payload) {
    const std::string line = RunCommand({"munge", "-s", payload}).out;
    return line.substr(0, line.find('\n'));
  };
  EXPECT_THAT(Refusal("", "MUNGE:x:"), HasSubstr("its munged does not answer"));
  WriteFile("/run/munge/key", std::string(64, 'k'));
  const BackgroundCommand munged({"/usr/sbin/munged", "--foreground", "--force", "--key-file",
                                  "/run/munge/key", "--seed-file", "/run/munge/seed"});
  ASSERT_TRUE(WaitUntil([&] { return !credential("x").empty(); })) << munged.err();
  const std::string once = credential("uctrace");
  EXPECT_EQ(Ping(*As(""), once).error_message(), "");
  EXPECT_THAT(Refusal("", once), HasSubstr("replayed"));
  EXPECT_THAT(Refusal("", credential("slurm")), HasSubstr("not made for uctrace"));
  EXPECT_THAT(Refusal("", "MUNGE:AAAA:"), HasSubstr("not valid here"));

  Configure(Settings() + "munge = false\n");
  daemon_->Signal(SIGHUP);
  AwaitText(*daemon_, "reloaded");
  EXPECT_THAT(Refusal("", credential("uctrace")), HasSubstr("this node takes nothing else"));
}

TEST_F(Remote, ADumpArrivesWholeCompressedResumedOrWithoutItsRecords) {
  const Files original = FilesIn(RecordCrash(scratch() / "own"));
  const proto::StoredDump dump = List("tls/root").at(0);
  EXPECT_EQ(dump.death().signal(), SIGSEGV);
  EXPECT_TRUE(Fetch("tls/root", dump.id()) == original);
  EXPECT_EQ(moved_, dump.bytes());

  proto::FetchRequest request;
  request.set_accept_zstd(true);
  EXPECT_TRUE(Fetch("tls/root", dump.id(), request) == original);
  EXPECT_LT(moved_, dump.bytes());

  Files partial = original;
  std::string& cut = partial.at("schedule_tracer_mpi.bin");
  cut.resize(cut.size() - 1000);
  EXPECT_TRUE(Fetch("tls/root", dump.id(), {}, partial) == original);
  EXPECT_EQ(moved_, 1000);

  request.set_only_tables(true);
  for (const auto& [name, bytes] : Fetch("tls/root", dump.id(), request))
    WriteFile("tables/" + name, bytes);
  EXPECT_LT(moved_, dump.bytes() / 4);
  EXPECT_TRUE(store::LoadProcess("tables", recorder::Parts::kTables));
}

TEST_F(Remote, ARestartedDaemonStillServesAJobsOwnWorkPath) {
  RecordCrash(scratch() / "own");
  daemon_->Signal(SIGKILL);
  daemon_->Wait();
  Start(Settings());
  EXPECT_EQ(List("tls/root").size(), 1);
  EXPECT_THAT(List("tls/root", "no-such-job"), IsEmpty());
}

TEST_F(Remote, NoPathLeadsAnywhere) {
  const fs::path directory = RecordCrash(work());
  const std::string id = List("tls/root").at(0).id();
  for (const std::string& path :
       {directory.string(), "0-/../" + id, std::string("0"), std::string()}) {
    EXPECT_EQ(Fetch("tls/root", path), (Files{{"error", "this node has no such dump"}})) << path;
  }
  fs::remove(directory / "schedule_tracer_uct.txt");
  fs::create_symlink(settings_file(), directory / "schedule_tracer_uct.txt");
  EXPECT_FALSE(Fetch("tls/root", id).contains("schedule_tracer_uct.txt"));
  grpc::ClientContext context;
  proto::DumpRequest request;
  request.set_work_path(scratch());
  proto::Reports reply;
  EXPECT_EQ(As("tls/root")->Dump(&context, request, &reply).error_code(),
            StatusCode::INVALID_ARGUMENT);
}

TEST_F(Remote, AUserGetsOnlyTheirOwnAndRootAll) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  const Installation installed(scratch() / "prefix");
  RecordCrash(work());
  const std::string roots = List("tls/root").at(0).id();
  BackgroundCommand running(Preloaded(Puppet({"ucx", "pause"})));
  AwaitWatched(*daemon_, running.pid());
  EXPECT_THAT(List("tls/nobody"), IsEmpty());
  EXPECT_TRUE(Fetch("tls/nobody", roots).contains("error"));
  EXPECT_TRUE(Fetch("tls/nobody", "65534" + roots.substr(1)).contains("error"));
  grpc::ClientContext context;
  proto::Reports dumped;
  EXPECT_TRUE(As("tls/nobody")->Dump(&context, {}, &dumped).ok());
  EXPECT_THAT(dumped.reports(), IsEmpty());

  RunCommand(AsUser(kNobody, Preloaded({installed.puppet}, installed.agent)));
  AwaitDumps(work() / "user-65534", "exit", 1);
  const proto::StoredDump own = List("tls/nobody").at(0);
  EXPECT_EQ(own.uid(), kNobody);
  EXPECT_EQ(List("tls/root").at(0).id(), own.id());
  const Files original = FilesIn(EventDirectories(work() / "user-65534", "exit").at(0));
  EXPECT_TRUE(Fetch("tls/nobody", own.id()) == original);
  EXPECT_TRUE(Fetch("tls/root", own.id()) == original);
}

TEST_F(Remote, CountersAreStreamedAndStreamsAreLimited) {
  BackgroundCommand puppet(Preloaded(Puppet({"fill=7", "ready", "await=go", "fill=5", "pause"})));
  AwaitWatched(*daemon_, AwaitReady(puppet)[0]);
  const auto stub = As("tls/root");
  proto::WatchRequest request;
  request.set_interval_ms(1);
  std::array<grpc::ClientContext, 9> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<proto::Counters>>> streams;
  proto::Counters counters;
  for (grpc::ClientContext& context : contexts) {
    streams.push_back(stub->WatchCounters(&context, request));
    if (streams.back()->Read(&counters)) {
      EXPECT_EQ(counters.processes().at(0).messages(), 7);
    }
  }
  EXPECT_THAT(streams.back()->Finish().error_message(),
              HasSubstr("limit of 8 listings and streams"));
  WriteFile("go", "");
  EXPECT_TRUE(WaitUntil(
      [&] { return streams[0]->Read(&counters) && counters.processes(0).messages() == 12; }));
  EXPECT_EQ(counters.processes(0).report().pid(), puppet.pid());
  daemon_->Signal(SIGTERM);
  EXPECT_TRUE(daemon_->Wait().ok());
}

TEST_F(Remote, AReloadTakesNewCertificatesAndKeepsTheOldOnesIfTheyAreFaulty) {
  fs::copy("tls/root.key", "tls/node.key", fs::copy_options::overwrite_existing);
  EXPECT_THAT(RunCommand({DaemonPath(), "--check-config"}).err,
              HasSubstr("node.key is not the key of"));
  daemon_->Signal(SIGHUP);
  AwaitText(*daemon_, "node.key is not the key of");
  EXPECT_TRUE(Ping(*As("tls/root")).ok());
  fs::rename("tls", "old");
  MakeCertificates({"tls", "root"});
  daemon_->Signal(SIGHUP);
  ASSERT_TRUE(WaitUntil([&] { return Count(daemon_->err(), "reloaded") == 2; }));
  EXPECT_TRUE(Ping(*As("tls/root")).ok());
  EXPECT_THAT(Refusal("old/root"), HasSubstr("not signed by an authority"));
}

TEST_F(Remote, TcpIsNeverServedWithoutTls) {
  Configure("");
  const Argv other = {DaemonPath(), "--work-path", work(),  "--socket",
                      "@other",     "--listen",    kAddress};
  const Outcome bare = RunCommand(other);
  EXPECT_EQ(bare.exit_code, 1);
  EXPECT_THAT(bare.err, HasSubstr("give --tls-cert and --tls-key"));
  EXPECT_THAT(RunCommand(Concat({other, {"--tls-cert", "none", "--tls-key", "none"}})).err,
              HasSubstr("cannot read none"));
}

TEST_F(Remote, GrpcurlFetchesADumpAsTheManualSays) {
  const std::string tools = UCTRACE_BINARY_DIR "/stacks/grpcurl/bin";
  if (!fs::exists(tools)) GTEST_SKIP() << "scripts/newer-stacks has not installed grpcurl";
  const Files original = FilesIn(RecordCrash(work()));
  const auto shell = [&](const std::string& script) {
    return RunCommand({"bash", "-ec", "PATH=$0:$PATH\n" + script, tools},
                      {.env = {{"USER", "root"}, {"NODE", "127.0.0.1"}}, .directory = "tls"});
  };
  const std::string manual = ReadFile(UCTRACE_SOURCE_DIR "/docs/api.md");
  const size_t begin = manual.find("ask() {");
  const Outcome fetched = shell(manual.substr(begin, manual.find("```", begin) - begin));
  EXPECT_THAT(fetched.out, HasSubstr("puppet")) << fetched;
  EXPECT_TRUE(FilesIn("tls/dump") == original);

  const std::string anonymous = "grpcurl -cacert ca.pem ";
  EXPECT_THAT(shell(anonymous + "$NODE:7465 list").err, HasSubstr("neither a client certificate"));
  EXPECT_THAT(shell(anonymous + "-cert root.pem -key root.key $NODE:7465 list").out,
              HasSubstr("uctrace.proto.Remote"));
  EXPECT_THAT(
      shell(anonymous + "-cert root.pem -key root.key $NODE:7465 grpc.health.v1.Health/Check").out,
      HasSubstr("SERVING"));
}

}  // namespace
}  // namespace uctrace::test
