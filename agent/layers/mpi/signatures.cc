#include "agent/layers/mpi/signatures.h"

#include <string_view>

#include "agent/record/local_map.h"
#include "agent/runtime/recording.h"
#include "recorder/digest.h"
#include "recorder/scoped_lock.h"
#include "recorder/table_writer.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint32_t kSignatureCap = 2048;

pthread_mutex_t signatures_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::SignatureRow> signature_rows(segment, abi::Table::kSignatures);
constinit LocalMap<Signature> signatures;

uint64_t LayoutOf(std::string_view name, uint64_t bytes) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const auto element = [](bool floating, uint64_t size) {
    return recorder::Mix(0, 2 * size + (floating ? 1 : 0)) | 1;
  };
  const bool is_pair = name.starts_with("MPI_2") ||
                       (name.ends_with("_INT") && name != "MPI_INT" && name != "MPI_LONG_LONG_INT");
  if (is_pair || has("BYTE") || has("PACKED")) return 0;
  if (has("COMPLEX")) return element(true, bytes / 2) * (1 + abi::PowerOfSignatureBase(bytes / 2));
  return element(has("FLOAT") || has("DOUBLE") || has("REAL"), bytes);
}

void Append(Signature& to, Signature more) {
  const bool holds_anything = more.row.layout == 0 || (to.row.layout == 0 && to.row.bytes != 0);
  to.row.layout += abi::PowerOfSignatureBase(to.row.bytes) * more.row.layout;
  if (holds_anything) to.row.layout = 0;
  to.row.digest += to.shift * more.row.digest;
  to.row.elements += more.row.elements;
  to.row.bytes += more.row.bytes;
  to.shift *= more.shift;
}

const Signature* InternSignature(Signature wanted, const char* name) {
  const recorder::ScopedLock lock(signatures_mutex);
  if (const Signature* known = signatures.Find(wanted.row.digest, wanted.row.elements))
    return known;
  if (signature_rows.size() >= kSignatureCap || !signatures.TryMakeRoom()) return nullptr;
  if (name != nullptr) wanted.row.name = AddString(name);
  wanted.id = signature_rows.TryAdd(wanted.row).id;
  auto* added = TryNew<Signature>(wanted);
  if (added != nullptr) signatures.Add(wanted.row.digest, wanted.row.elements, added);
  return added;
}

}  // namespace

const Signature* BasicSignature(const char* name, uint64_t bytes) {
  if (bytes == 0) return nullptr;
  const abi::SignatureRow row{.digest = recorder::DigestText(name),
                              .elements = 1,
                              .bytes = bytes,
                              .layout = LayoutOf(name, bytes)};
  return InternSignature({row, abi::kSignatureBase}, name);
}

void SignatureBuilder::Add(const Signature& unit, uint64_t bytes) {
  only_ = sum_.row.elements == 0 || only_ == &unit ? &unit : nullptr;
  Signature doubled = unit;
  for (uint64_t times = bytes / unit.row.bytes; times != 0; times /= 2, Append(doubled, doubled)) {
    if (times % 2 == 1) Append(sum_, doubled);
  }
}

const Signature* SignatureBuilder::Finish() const {
  return only_ != nullptr || sum_.row.elements == 0 ? only_ : InternSignature(sum_, nullptr);
}

}  // namespace uctrace::agent::mpi
