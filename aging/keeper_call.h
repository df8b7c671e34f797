// Having a keeper carry out one order.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "aging/keeper.pb.h"
#include "model/result.h"

namespace uctrace::aging {

inline constexpr size_t kLongestAccount = 8 << 20;

// The account comes from a process of the user, and is not to be trusted.
Result<wire::Account> CallKeeper(const std::string& program, const wire::Order& order,
                                 std::chrono::milliseconds patience,
                                 const std::function<bool()>& cancelled);

}  // namespace uctrace::aging
