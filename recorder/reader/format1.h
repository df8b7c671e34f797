// All that is particular to format 1. Its other rows are those of today, cut short.
#pragma once

#include "recorder/reader.h"

namespace uctrace::recorder::format1 {

inline bool Has(const abi::Preamble& preamble) { return preamble.major == 1; }

// For a thread's ring that was copied from a segment. There, a small send or receive may be one
// record in place of one for each layer. Files have no such records.
void Unfold(Chunk& ring);

// After decoding.
void Complete(const abi::Header& header, model::Process& process);

}  // namespace uctrace::recorder::format1
