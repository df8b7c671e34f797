// Who a caller over TCP is. Any thread may ask.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "config/settings.h"

struct x509_store_st;

namespace uctrace::daemon {

// The content of the files that the settings name, and what they say of MUNGE.
struct Trust {
  std::string authorities;
  std::string certificate;
  std::string key;
  bool munge = false;
  std::string munge_socket;

  // The error names the file and its fault.
  static Result<Trust> Load(const config::Remote& settings);

  bool operator==(const Trust&) const = default;
};

struct Identity {
  enum class Refusal : uint8_t { kNone, kUnauthenticated, kDenied };

  uint32_t uid = 0;
  Refusal refusal = Refusal::kNone;
  std::string why;
};

// gRPC is told to verify no client, because a failed handshake could not tell the client why. The
// handshake still proves that the client has the key of its certificate.
class Identities {
 public:
  explicit Identities(const Trust& trust);

  // `chain` is in PEM and begins with the client's own certificate. Either may be empty.
  Identity Of(const std::string& chain, std::string_view authorization) const;

 private:
  Result<std::string> NameIn(const std::string& chain) const;
  Result<uint32_t> UserIn(std::string_view authorization) const;

  std::shared_ptr<x509_store_st> authorities_;  // Null if there are none.
  const bool munge_;
  const std::string munge_socket_;
};

}  // namespace uctrace::daemon
