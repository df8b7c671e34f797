#include "jobs/nodes/access.h"

#include <openssl/pem.h>

#include <memory>

#include "config/values.h"
#include "jobs/node_settings.h"
#include "jobs/slurm/job_nodes.h"
#include "proto/munge.h"
#include "store/file.h"

namespace uctrace::jobs {
namespace {

constexpr uint64_t kLargestPemFile = 16 << 20;

template <auto kFree>
struct Freer {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;

std::string FlagOrVariable(const std::string& flag, const char* variable) {
  return flag.empty() ? std::string(config::OwnVariable(variable)) : flag;
}

Result<std::string> ReadPemFile(const std::string& name) {
  const Result<store::File> file = store::File::OpenToRead(name);
  Result<std::string> text =
      file ? file->Read(0, std::min(file->size(), kLargestPemFile)) : file.error();
  if (!text) return Within("cannot read " + name, text.error());
  return text;
}

template <typename T, auto kRead, auto kFree>
Owned<T, kFree> ParsePem(const std::string& text) {
  const Owned<BIO, BIO_free> source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  char no_passphrase[] = "";
  return Owned<T, kFree>(kRead(source.get(), nullptr, nullptr, no_passphrase));
}

constexpr auto kParseCertificate = ParsePem<X509, PEM_read_bio_X509, X509_free>;

// gRPC would only say, for each node, that it could not make a channel.
Status ReadIdentity(const std::string& certificate_file, const std::string& key_file,
                    Access& access) {
  const Result<std::string> certificate = ReadPemFile(certificate_file);
  if (!certificate) return certificate.error();
  const Result<std::string> key = ReadPemFile(key_file);
  if (!key) return key.error();
  const auto parsed = kParseCertificate(*certificate);
  if (!parsed) return Error{certificate_file + " holds no certificate in PEM format"};
  const auto parsed_key = ParsePem<EVP_PKEY, PEM_read_bio_PrivateKey, EVP_PKEY_free>(*key);
  if (!parsed_key) return Error{key_file + " holds no private key in PEM without a passphrase"};
  if (X509_check_private_key(parsed.get(), parsed_key.get()) != 1) {
    return Error{key_file + " is not the key of " + certificate_file};
  }
  access.certificate = *certificate;
  access.key = *key;
  return Ok{};
}

}  // namespace

Result<std::string> MungeCredential() {
  return proto::MakeMungeCredential(NodeSettings().remote.munge_socket);
}

std::string NodeOptions::AuthorityFile() const {
  const std::string named = FlagOrVariable(authority, "UCTRACE_TLS_CA");
  return named.empty() ? NodeSettings().remote.tls_ca : named;
}

Result<std::vector<Host>> NodeOptions::Hosts(const std::string& job) const {
  if (has_nodes() || job.empty() || AuthorityFile().empty()) return hosts;
  const std::optional<Result<std::string>> list = SlurmNodesOf(job);
  if (!list) return hosts;
  if (!*list) return list->error();
  Result<std::vector<Host>> named = ParseHostList(**list);
  if (!named) return Within("Slurm's list of the job's nodes", named.error());
  return named;
}

Result<Access> NodeOptions::Resolve() const {
  Access access{.port = port, .timeout = timeout};
  if (const std::string_view text = config::OwnVariable("UCTRACE_PORT"); port == 0) {
    const Result<uint16_t> chosen =
        text.empty() ? NodeSettings().remote.PortToAsk() : config::ReadPort(text);
    if (!chosen) return Within("UCTRACE_PORT", chosen.error());
    access.port = *chosen;
  }
  const std::string authority_file = AuthorityFile();
  if (authority_file.empty()) {
    return Error{
        "nodes are only asked over TLS; name the authority that signed their certificates with "
        "--tls-ca, UCTRACE_TLS_CA or remote.tls_ca in the settings"};
  }
  const Result<std::string> pem = ReadPemFile(authority_file);
  if (!pem) return pem.error();
  if (!kParseCertificate(*pem)) {
    return Error{authority_file + " holds no certificate in PEM format"};
  }
  access.authority = *pem;

  const std::string certificate_file = FlagOrVariable(certificate, "UCTRACE_TLS_CERT");
  const std::string key_file = FlagOrVariable(key, "UCTRACE_TLS_KEY");
  if (certificate_file.empty() != key_file.empty())
    return Error{"give both --tls-cert and --tls-key"};
  if (!certificate_file.empty()) {
    if (const Status read = ReadIdentity(certificate_file, key_file, access); !read)
      return read.error();
  } else if (const Result<std::string> credential = MungeCredential(); !credential) {
    return Error{"no certificate was given (--tls-cert and --tls-key), and " +
                 credential.error().message};
  }
  return access;
}

}  // namespace uctrace::jobs
