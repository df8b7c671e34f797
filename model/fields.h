// Lists a struct's fields, so that it can be sent to or from a helper (os/message.h).
#pragma once

#include <concepts>
#include <tuple>

// A list that lacks a field does not compile.
#define UCTRACE_FIELDS(Type, ...)      \
  template <std::same_as<Type> Struct> \
  auto FieldsOf(Struct& whole) {       \
    auto& [__VA_ARGS__] = whole;       \
    return std::tie(__VA_ARGS__);      \
  }
