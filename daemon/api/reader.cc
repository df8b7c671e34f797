#include "daemon/api/reader.h"

#include <xxhash.h>
#include <zstd.h>

#include <memory>

#include "daemon/api/dump_index.h"
#include "daemon/host/oom_offer.h"
#include "model/text.h"
#include "os/helper.h"
#include "os/spawn.h"
#include "proto/stored_dump.h"
#include "store/format/layout.h"
#include "store/format/section_file.h"
#include "store/listing.h"
#include "store/trace/growing.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestTask = 4 << 20;
// It stays in the processor's cache on its way, and within kLargestPiece if it does not compress.
constexpr uint64_t kPieceBytes = 256 << 10;

void Send(std::string_view bytes) {
  if (!os::TellParent(bytes)) _exit(0);
}

void Send(const proto::Piece& piece, std::string_view data) {
  Send(piece.SerializeAsString());
  Send(data);
}

class Sender {
 public:
  explicit Sender(const proto::FetchRequest& request) : request_(request) {}

  Status SendDump(const proto::FetchRequest::Wanted& wanted, const fs::path& directory) {
    Result<store::EventFiles> files = store::ListEventFiles(directory);
    if (!files) return files.error();
    std::erase_if(files->own, [&](const std::string& name) {
      return request_.only_tables() && name != tables_file_ && name != store::kManifestFile;
    });
    if (files->own.empty()) return Error{kNoSuchDump};
    for (const std::string& name : files->own) {
      const auto have = wanted.have().find(name);
      proto::Piece piece;
      piece.set_dump(wanted.id());
      piece.set_file(model::Printable(name));
      const Status sent = SendFile(directory / name, have == wanted.have().end() ? 0 : have->second,
                                   name == files->own.back(), piece);
      if (!sent) return Within(name, sent.error());
    }
    return Ok{};
  }

 private:
  Result<uint64_t> LengthToSend(const fs::path& path, const store::File& file) const {
    if (!request_.only_tables() || path.filename() != tables_file_) {
      return store::LengthInDump(path, file.size());
    }
    const Result<store::SectionFile> sections = store::SectionFile::Open(path);
    if (!sections) return sections.error();
    return std::min(file.size(), sections->LengthWithoutRecords());
  }

  Status SendFile(const fs::path& path, uint64_t have, bool is_last, proto::Piece& piece) {
    const Result<store::File> file = store::File::OpenToRead(path);
    const Result<uint64_t> length = file ? LengthToSend(path, *file) : file.error();
    if (!length) return length.error();
    have = std::min(have, *length);
    XXH3_64bits_reset(hash_.get());
    for (uint64_t offset = 0; !piece.has_checksum();) {
      const uint64_t end = std::min(offset + kPieceBytes, offset < have ? have : *length);
      const Result<std::string> data = file->Read(offset, end - offset);
      if (!data) return data.error();
      XXH3_64bits_update(hash_.get(), data->data(), data->size());
      piece.set_offset(std::exchange(offset, end));
      if (piece.offset() < have) continue;
      if (end == *length) piece.set_checksum(XXH3_64bits_digest(hash_.get()));
      piece.set_ends_dump(is_last && end == *length);
      piece.set_zstd(request_.accept_zstd() && path.extension() != ".bin" && TryCompress(*data));
      Send(piece, piece.zstd() ? frame_ : *data);
    }
    return Ok{};
  }

  bool TryCompress(const std::string& data) {
    frame_.resize(data.size());
    const size_t size =
        ZSTD_compressCCtx(zstd_.get(), frame_.data(), frame_.size(), data.data(), data.size(), 1);
    if (ZSTD_isError(size) != 0) return false;
    frame_.resize(size);
    return true;
  }

  const proto::FetchRequest& request_;
  const std::string tables_file_ = store::BinaryFileName(store::kStoredLayers.front());
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(),
                                                                       XXH3_freeState};
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx};
  std::string frame_;
};

void Fetch(const DumpIndex& index, const proto::FetchRequest& request) {
  Sender sender(request);
  for (const proto::FetchRequest::Wanted& wanted : request.dumps()) {
    const std::optional<fs::path> directory = index.Find(wanted.id());
    const Status sent = directory ? sender.SendDump(wanted, *directory) : Error{kNoSuchDump};
    if (sent) continue;
    proto::Piece piece;
    piece.set_dump(wanted.id());
    piece.set_error(model::Printable(sent.error().message));
    Send(piece, "");
  }
  Send("");
}

proto::Report Count(int segment) {
  proto::Report report;
  const auto snapshot = recorder::TakeSnapshot(segment, recorder::Parts::kTables);
  const Result<model::Process> process = snapshot ? recorder::Decode(*snapshot) : snapshot.error();
  if (!process) {
    report.set_error(process.error().message);
    return report;
  }
  proto::Totals& totals = *report.mutable_totals();
  totals.set_monotonic_ns(static_cast<int64_t>(snapshot->taken.monotonic_ns));
  for (const model::Site& site : process->sites) {
    if (process->op(site.op).layer != Layer::kMpi) continue;
    totals.set_calls(totals.calls() + site.count);
    totals.set_fruitless_polls(totals.fruitless_polls() + site.fruitless);
  }
  for (const model::Channel& channel : process->channels) {
    totals.set_messages(totals.messages() + channel.sends);
    totals.set_bytes(totals.bytes() + channel.sent_bytes);
  }
  std::map<std::pair<std::string, std::string>, proto::Totals::Transport*> transports;
  for (const model::Traffic& traffic : process->traffic) {
    const model::Interface& interface =
        process->interfaces[process->uct_endpoints[traffic.endpoint].interface];
    proto::Totals::Transport*& transport = transports[{interface.transport, interface.device}];
    if (transport == nullptr) transport = totals.add_transports();
    transport->set_name(model::Printable(interface.transport));
    transport->set_device(model::Printable(interface.device));
    transport->set_operations(transport->operations() + traffic.count);
    transport->set_bytes(transport->bytes() + traffic.bytes);
  }
  return report;
}

}  // namespace

int RunReader() {
  os::UnblockSignals();
  OfferToOomKiller();
  for (;;) {
    os::ScopedFd segment;
    const Result<std::string> message = os::ParentChannel().Receive(kLongestTask, {}, &segment);
    proto::ReaderTask task;
    if (!message || !task.ParseFromString(*message)) return 0;
    if (task.has_jobs()) Send(DumpIndex(task).Jobs().SerializeAsString());
    if (task.has_dumps()) Send(DumpIndex(task).Dumps(task.dumps()).SerializeAsString());
    if (task.has_fetch()) Fetch(DumpIndex(task), task.fetch());
    if (task.count()) Send(Count(segment.get()).SerializeAsString());
  }
}

}  // namespace uctrace::daemon
