#include "daemon/api/identity.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <pwd.h>

#include <vector>

#include "model/text.h"
#include "os/fd.h"
#include "proto/munge.h"
#include "proto/stored_dump.h"
#include "store/file.h"

namespace uctrace::daemon {
namespace {

template <auto Free>
struct Freer {
  template <typename T>
  void operator()(T* object) const {
    Free(object);
  }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, Freer<Free>>;
using Certificate = Owned<X509, X509_free>;

constexpr uint64_t kLargestFile = 4 << 20;
constexpr size_t kLargestUserEntry = 64 << 10;

Owned<BIO, BIO_free> InputOf(const std::string& text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::vector<Certificate> CertificatesIn(const std::string& pem) {
  const auto input = InputOf(pem);
  std::vector<Certificate> all;
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, NoPassword, nullptr)) {
    all.emplace_back(next);
  }
  ERR_clear_error();  // gRPC's TLS would take them for its own.
  return all;
}

Result<std::string> ReadPem(const std::string& path, bool certificates) {
  const Result<store::File> file = store::File::OpenToRead(path);
  Result<std::string> text =
      file ? file->Read(0, std::min(file->size(), kLargestFile)) : file.error();
  if (!text) return Within("cannot read " + path, text.error());
  if (certificates && CertificatesIn(*text).empty()) {
    return Error{path + " holds no certificate in PEM"};
  }
  return text;
}

Status CheckKey(const Trust& trust, const config::Remote& settings) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(InputOf(trust.key).get(), nullptr, NoPassword, nullptr));
  const bool fits =
      key && X509_check_private_key(CertificatesIn(trust.certificate)[0].get(), key.get()) == 1;
  ERR_clear_error();
  if (!key) return Error{settings.tls_key + " holds no key in PEM, or one that needs a password"};
  if (!fits) return Error{settings.tls_key + " is not the key of " + settings.tls_cert};
  return Ok{};
}

std::string DateText(const ASN1_TIME* time) {
  tm date{};
  ASN1_TIME_to_tm(time, &date);
  return fmt::format("{}-{:02}-{:02} {:02}:{:02} UTC", date.tm_year + 1900, date.tm_mon + 1,
                     date.tm_mday, date.tm_hour, date.tm_min);
}

std::string FaultText(X509_STORE_CTX* check) {
  const X509* faulty = X509_STORE_CTX_get_current_cert(check);
  const std::string which = X509_STORE_CTX_get_error_depth(check) == 0
                                ? "the client certificate"
                                : "the authority of the client certificate";
  switch (const int error = X509_STORE_CTX_get_error(check)) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return which + " expired on " + DateText(X509_get0_notAfter(faulty));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return which + " is not valid before " + DateText(X509_get0_notBefore(faulty));
    case X509_V_ERR_INVALID_PURPOSE:
      return which + " is not meant for clients";
    default:
      return fmt::format(
          "the client certificate is not signed by an authority that this node trusts ({})",
          X509_verify_cert_error_string(error));
  }
}

Result<std::string> CommonName(const X509* certificate) {
  const X509_NAME* subject = X509_get_subject_name(certificate);
  const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  unsigned char* text = nullptr;
  const int length =
      index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0
          ? -1
          : ASN1_STRING_to_UTF8(&text,
                                X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  if (length < 0) return Error{"the client certificate needs one common name: that of its user"};
  std::string name(text, text + length);
  OPENSSL_free(text);
  return name;
}

Identity UserNamed(const std::string& name) {
  std::vector<char> texts(kLargestUserEntry);
  passwd entry{};
  passwd* found = nullptr;
  getpwnam_r(name.c_str(), &entry, texts.data(), texts.size(), &found);
  if (found != nullptr && name.find('\0') == std::string::npos) return {entry.pw_uid};
  return {.refusal = Identity::Refusal::kDenied,
          .why = "the client certificate names '" + model::Printable(name.substr(0, 100)) +
                 "', who is no user of this node"};
}

}  // namespace

Result<Trust> Trust::Load(const config::Remote& settings) {
  if (settings.tls_cert.empty() || settings.tls_key.empty()) {
    return Error{
        "TCP needs the node's certificate and key: give --tls-cert and --tls-key, or set "
        "remote.tls_cert and remote.tls_key"};
  }
  if (settings.tls_ca.empty() && !settings.munge) {
    return Error{"without remote.tls_ca and remote.munge, no caller could be identified"};
  }
  const Result<std::string> authorities =
      settings.tls_ca.empty() ? std::string() : ReadPem(settings.tls_ca, true);
  const Result<std::string> certificate = ReadPem(settings.tls_cert, true);
  const Result<std::string> key = ReadPem(settings.tls_key, false);
  for (const Result<std::string>* file : {&authorities, &certificate, &key}) {
    if (!*file) return file->error();
  }
  Trust trust{*authorities, *certificate, *key, settings.munge, settings.munge_socket};
  if (const Status fits = CheckKey(trust, settings); !fits) return fits.error();
  return trust;
}

Identities::Identities(const Trust& trust)
    : munge_(trust.munge), munge_socket_(trust.munge_socket) {
  for (const Certificate& authority : CertificatesIn(trust.authorities)) {
    if (!authorities_) authorities_.reset(X509_STORE_new(), X509_STORE_free);
    X509_STORE_add_cert(authorities_.get(), authority.get());
  }
}

Result<std::string> Identities::NameIn(const std::string& chain) const {
  if (!authorities_) return Error{"this node takes no client certificates; use MUNGE"};
  const std::vector<Certificate> certificates = CertificatesIn(chain);
  const auto free_list = [](STACK_OF(X509) * list) { sk_X509_free(list); };
  const std::unique_ptr<STACK_OF(X509), decltype(free_list)> others(sk_X509_new_null());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  for (const Certificate& other : certificates) sk_X509_push(others.get(), other.get());
  if (certificates.empty() || !check ||
      X509_STORE_CTX_init(check.get(), authorities_.get(), certificates[0].get(), others.get()) !=
          1 ||
      X509_STORE_CTX_set_purpose(check.get(), X509_PURPOSE_SSL_CLIENT) != 1) {
    return Error{"the client certificate cannot be read"};
  }
  const bool valid = X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  return valid ? CommonName(certificates[0].get()) : Error{FaultText(check.get())};
}

Result<uint32_t> Identities::UserIn(std::string_view authorization) const {
  if (!munge_) return Error{"no client certificate was sent, and this node takes nothing else"};
  if (!authorization.starts_with(proto::kMungeScheme)) {
    return Error{"neither a client certificate nor a MUNGE credential was sent"};
  }
  const std::string credential(authorization.substr(sizeof proto::kMungeScheme - 1));
  return proto::UserOfMungeCredential(credential, munge_socket_);
}

Identity Identities::Of(const std::string& chain, std::string_view authorization) const {
  const auto unauthenticated = [](const Error& why) {
    return Identity{.refusal = Identity::Refusal::kUnauthenticated, .why = why.message};
  };
  Identity identity;
  if (chain.empty()) {
    const Result<uint32_t> uid = UserIn(authorization);
    identity = uid ? Identity{*uid} : unauthenticated(uid.error());
  } else {
    const Result<std::string> name = NameIn(chain);
    identity = name ? UserNamed(*name) : unauthenticated(name.error());
  }
  if (identity.uid != 0 && geteuid() != 0 && identity.uid != geteuid()) {
    return {.refusal = Identity::Refusal::kDenied,
            .why = "this daemon does not run as root, and serves only its own user"};
  }
  return identity;
}

}  // namespace uctrace::daemon
