// The certificates of a cluster, as files in one directory.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/result.h"

namespace uctrace::cli {

struct CertificateOrder {
  std::string name;                // Of its files, and its common name.
  std::vector<std::string> hosts;  // Names and addresses. Without any, it is a user's.
  int days = 0;
};

// Writes ca.pem and ca.key unless they are there. Returns whether it has.
Result<bool> MakeAuthority(const std::filesystem::path& directory);

// Writes NAME.pem and NAME.key, in place of earlier ones.
Status Issue(const std::filesystem::path& directory, const CertificateOrder& order);

}  // namespace uctrace::cli
