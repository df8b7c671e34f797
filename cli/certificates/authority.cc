#include "cli/certificates/authority.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "os/fd.h"
#include "os/output_file.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

using Key = std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)>;
using Certificate = std::unique_ptr<X509, void (*)(X509*)>;
using Stream = std::unique_ptr<BIO, int (*)(BIO*)>;
using Extensions = std::vector<std::pair<int, std::string>>;

constexpr int kAuthorityDays = 7300;
constexpr int kBackdatedSeconds = 3600;  // For nodes whose clocks are behind.

struct Signer {
  Certificate certificate{nullptr, X509_free};
  Key key{nullptr, EVP_PKEY_free};
};

Error OpenSslError(const std::string& what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return {what + ": " + (reason == nullptr ? "OpenSSL failed" : reason)};
}

// Without an issuer, it signs itself.
Result<Signer> Make(const std::string& name, int days, const Extensions& extensions,
                    const Signer* issuer) {
  Signer made{{X509_new(), X509_free},
              {EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free}};
  X509* const own = made.certificate.get();
  const Signer& signer = issuer != nullptr ? *issuer : made;
  const std::unique_ptr<BIGNUM, void (*)(BIGNUM*)> serial(BN_new(), BN_free);
  bool done = own != nullptr && made.key && serial && X509_set_version(own, X509_VERSION_3) != 0 &&
              BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) != 0 &&
              BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(own)) != nullptr &&
              X509_gmtime_adj(X509_getm_notBefore(own), -kBackdatedSeconds) != nullptr &&
              X509_time_adj_ex(X509_getm_notAfter(own), days, 0, nullptr) != nullptr &&
              X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_UTF8,
                                         reinterpret_cast<const unsigned char*>(name.c_str()), -1,
                                         -1, 0) != 0 &&
              X509_set_issuer_name(own, X509_get_subject_name(signer.certificate.get())) != 0 &&
              X509_set_pubkey(own, made.key.get()) != 0;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer.certificate.get(), own, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    X509_EXTENSION* extension =
        done ? X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()) : nullptr;
    done = extension != nullptr && X509_add_ext(own, extension, -1) != 0;
    X509_EXTENSION_free(extension);
  }
  if (done && X509_sign(own, signer.key.get(), EVP_sha256()) > 0) return made;
  return OpenSslError("cannot make the certificate of " + name);
}

template <typename Write>
Status Save(const fs::path& file, mode_t mode, const Write& write) {
  Result<os::OutputFile> output = os::OutputFile::Open(file, mode);
  if (!output) return output.error();
  const Stream stream(BIO_new_fd(output->fd(), BIO_NOCLOSE), BIO_free);
  if (!stream || write(stream.get()) == 0) return os::SystemError("cannot write " + file.string());
  const auto finished = output->Finish();
  return finished ? Status(Ok{}) : finished.error();
}

Status Save(const fs::path& directory, const std::string& name, const Signer& signer) {
  Status saved = Save(directory / (name + ".key"), 0600, [&](BIO* stream) {
    return PEM_write_bio_PrivateKey(stream, signer.key.get(), nullptr, nullptr, 0, nullptr,
                                    nullptr);
  });
  if (!saved) return saved;
  return Save(directory / (name + ".pem"), 0644,
              [&](BIO* stream) { return PEM_write_bio_X509(stream, signer.certificate.get()); });
}

Result<Signer> ReadAuthority(const fs::path& directory) {
  const auto open = [&](const char* name) {
    return Stream(BIO_new_file((directory / name).c_str(), "r"), BIO_free);
  };
  char no_passphrase[] = "";
  Signer signer;
  if (const Stream file = open("ca.pem"))
    signer.certificate.reset(PEM_read_bio_X509(file.get(), nullptr, nullptr, no_passphrase));
  if (const Stream file = open("ca.key"))
    signer.key.reset(PEM_read_bio_PrivateKey(file.get(), nullptr, nullptr, no_passphrase));
  if (signer.certificate && signer.key &&
      X509_check_private_key(signer.certificate.get(), signer.key.get()) == 1)
    return signer;
  return Error{
      directory.string() +
      " does not hold a readable ca.pem with its ca.key: run this where the authority was made"};
}

std::string AlternativeNames(const std::vector<std::string>& hosts) {
  std::string names;
  for (const std::string& host : hosts) {
    in6_addr address{};
    const bool numeric = inet_pton(AF_INET, host.c_str(), &address) == 1 ||
                         inet_pton(AF_INET6, host.c_str(), &address) == 1;
    names += (names.empty() ? "" : ",") + std::string(numeric ? "IP:" : "DNS:") + host;
  }
  return names;
}

}  // namespace

Result<bool> MakeAuthority(const fs::path& directory) {
  std::error_code error;  // Writing names the cause.
  if (fs::exists(directory / "ca.pem", error) || fs::exists(directory / "ca.key", error))
    return false;
  fs::create_directories(directory, error);
  const Result<Signer> made = Make("uctrace authority", kAuthorityDays,
                                   {{NID_basic_constraints, "critical,CA:TRUE"},
                                    {NID_key_usage, "critical,keyCertSign"},
                                    {NID_subject_key_identifier, "hash"}},
                                   nullptr);
  const Status saved = made ? Save(directory, "ca", *made) : made.error();
  return saved ? Result<bool>(true) : saved.error();
}

Status Issue(const fs::path& directory, const CertificateOrder& order) {
  const Result<Signer> authority = ReadAuthority(directory);
  if (!authority) return authority.error();
  Extensions extensions = {{NID_ext_key_usage, order.hosts.empty() ? "clientAuth" : "serverAuth"}};
  if (!order.hosts.empty())
    extensions.emplace_back(NID_subject_alt_name, AlternativeNames(order.hosts));
  const Result<Signer> made = Make(order.name, order.days, extensions, &*authority);
  return made ? Save(directory, order.name, *made) : made.error();
}

}  // namespace uctrace::cli
