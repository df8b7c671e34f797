// The functions that uctrace.h calls: see its struct uctrace_agent_.
#pragma once

#include <cstdarg>
#include <cstddef>

struct uctrace_object;

namespace uctrace::agent::application {

// marks.cc
unsigned Mark(int mark, const char* label, size_t length, double value, void (*via)());
void Leave(unsigned region);

// objects.cc
uctrace_object* Open(const char* name, size_t name_length, size_t records, size_t size,
                     const char* fields, size_t fields_length);
void Print(uctrace_object* object, const char* text, size_t length, void (*via)());
[[gnu::format(printf, 3, 0)]] void Format(uctrace_object* object, const void* site,
                                          const char* format, va_list arguments);
void Record(uctrace_object* object, const void* record, void (*via)());

}  // namespace uctrace::agent::application
