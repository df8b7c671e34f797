// The sequences of basic datatypes that messages repeat: see abi::SignatureRow.
#pragma once

#include "recorder/abi.h"

namespace uctrace::agent::mpi {

// It is never freed.
struct Signature {
  abi::SignatureRow row;
  uint64_t shift;  // kSignatureBase to the power of its elements.
  uint32_t id;
};

// Null if there is no room.
const Signature* BasicSignature(const char* name, uint64_t bytes);

// For a struct's members.
class SignatureBuilder {
 public:
  // So many bytes of repetitions of `unit`.
  void Add(const Signature& unit, uint64_t bytes);
  const Signature* Finish() const;  // Null if it is empty, or there is no room.

 private:
  Signature sum_{{}, 1};
  const Signature* only_ = nullptr;  // While all members repeat one.
};

}  // namespace uctrace::agent::mpi
