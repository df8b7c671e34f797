// The process's labels, found by their text.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uctrace::agent::application {

inline constexpr uint32_t kLabelCap = 4096;

// The id of the row with this text, from 1 to kLabelCap, or 0 if there is no room. The text ends at
// a NUL or after `length`.
uint32_t LabelFor(const char* text, size_t length);

const char* TextOf(uint32_t label);

// How much to keep of a text that has more than `most` bytes, so that no UTF-8 character is split.
size_t CutLength(const char* text, size_t most);

}  // namespace uctrace::agent::application
