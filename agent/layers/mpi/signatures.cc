#include "agent/layers/mpi/signatures.h"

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

void Append(Signature& to, Signature more) {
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
  return bytes == 0
             ? nullptr
             : InternSignature({{recorder::DigestText(name), 1, bytes}, abi::kSignatureBase}, name);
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
