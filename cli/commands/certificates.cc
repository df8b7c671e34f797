#include "cli/certificates/authority.h"
#include "cli/commands.h"
#include "jobs/nodes/host_list.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

constexpr int kNodeDays = 3650;
constexpr int kUserDays = 90;  // They cannot be revoked.
// TLS clients refuse a certificate of more than 100 KiB.
constexpr size_t kMostNameBytes = 90 << 10;

class Certificates : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "certificates",
        .summary = "Make the certificates with which nodes serve other hosts",
        .details =
            "It makes an authority in DIR, unless there is one. Keep its ca.key off the cluster.\n"
            "Users need a certificate only where there is no MUNGE.",
        .examples = {{"certificates tls --nodes 'gpu[001-128]'", "One for all these nodes"},
                     {"certificates tls --user ada", "One for a user, for 90 days"}}};
  }

  void Declare(Options& options) override {
    const auto add_hosts = [this](const std::string& value) -> Status {
      const Result<std::vector<jobs::Host>> hosts = jobs::ReadHosts(value);
      if (!hosts) return hosts.error();
      for (const jobs::Host& host : *hosts) {
        hosts_.push_back(host.name);
        name_bytes_ += host.name.size() + 2;
      }
      if (name_bytes_ <= kMostNameBytes) return Ok{};
      return Error{"too many names for one certificate: make one for each part of the cluster"};
    };
    const auto add_user = [this](const std::string& name) -> Status {
      if (name.empty() || name == "ca" || name == "node" || name.find('/') != std::string::npos) {
        return Error{"'" + name + "' cannot name a user's files"};
      }
      orders_.push_back({name, {}, kUserDays});
      return Ok{};
    };
    options.Positional("DIR", IntoNonEmpty(directory_),
                       "Where the files go (default: uctrace-certificates)");
    options.Repeated("--nodes", "HOSTLIST", add_hosts,
                     "Make node.pem and node.key, for all the names by which nodes are asked");
    options.Repeated("--user", "NAME", add_user, "Make NAME.pem and NAME.key");
  }

  int Run(Output& out) override {
    if (!hosts_.empty()) orders_.push_back({"node", hosts_, kNodeDays});
    if (orders_.empty()) return FailUsage("say whom they are for, with --nodes or --user");
    const std::string folder = model::Printable(directory_);
    const Result<bool> is_new = MakeAuthority(directory_);
    if (!is_new) return Fail(is_new.error());
    if (*is_new)
      out.Print("Made the authority {0}/ca.pem. Keep {0}/ca.key off the cluster.\n", folder);
    for (const CertificateOrder& order : orders_) {
      std::error_code ignored;
      const bool renews = std::filesystem::exists(directory_ + "/" + order.name + ".pem", ignored);
      if (const Status issued = Issue(directory_, order); !issued) return Fail(issued.error());
      out.Print("{3} {0}/{1}.pem and {1}.key, for {2} days.\n", folder,
                model::Printable(order.name), order.days, renews ? "Replaced" : "Made");
    }
    if (hosts_.empty()) return kAnswered;
    out.Write(R"(
Copy ca.pem, node.pem and node.key to /etc/uctrace on each node, add this to uctrace.toml there,
and run `systemctl reload uctraced`. A login node needs only ca.pem and tls_ca.

[remote]
listen = "0.0.0.0:7465"
tls_ca = "/etc/uctrace/ca.pem"
tls_cert = "/etc/uctrace/node.pem"
tls_key = "/etc/uctrace/node.key"
)");
    return kAnswered;
  }

 private:
  std::string directory_ = "uctrace-certificates";
  std::vector<std::string> hosts_;
  size_t name_bytes_ = 0;
  std::vector<CertificateOrder> orders_;
};

}  // namespace

std::unique_ptr<Command> MakeCertificates() { return std::make_unique<Certificates>(); }

}  // namespace uctrace::cli
