#include <algorithm>
#include <cctype>

#include "cli/bundle/contents.h"
#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/options/output_option.h"
#include "cli/views/caveat_report.h"
#include "cli/views/stack_symbols.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

// A job's id comes from its environment, and may be anything.
std::string FolderFor(std::string id) {
  const auto is_unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; };
  std::ranges::replace_if(id, is_unsafe, '_');
  return "uctrace-" + id.substr(0, 64);
}

class Bundle : public Command {
 public:
  Help Describe() const override {
    return {.name = "bundle",
            .summary = "Pack a job into one file, for a bug report",
            .details =
                "It holds the job's dumps, and as text the diagnosis, stacks, statistics and the\n"
                "versions, devices and settings that the ranks saw. It holds no message payloads,\n"
                "but of a job that failed or stalled the last lines of its output.\n"
                "Every reading command works on the unpacked folder.",
            .examples = {{"bundle -o report.tar.gz", "The newest job"},
                         {"bundle --job 4711.0 -o report.tar.zst", "Another job, with zstd"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    options.Value("-o,--output", "FILE", IntoNonEmpty(file_),
                  "The file to write: a .tar.gz, unless it ends in .zst or .tar");
    DeclareSymbolPaths(options, symbol_paths_);
    output_.Declare(options);
  }

  int Run(Output& out) override {
    if (file_.empty() || file_ == "-") return FailUsage("name the file to write with -o FILE");
    os::OccupyStandardStreams();
    auto selected = jobs::Load(query_, {.earlier = true, .records = true});
    if (!selected) return Fail(selected.error());
    NoteCaveats(selected->job);
    output_.Apply(selected->job);
    const std::string& id = selected->job.id;
    bundle::Archive archive(file_, FolderFor(id));
    const bundle::Packed packed = bundle::AddDumps(selected->entry, output_.left_out(), archive);
    for (const std::string& what : packed.left_out) Note("left out " + what);
    if (packed.dumps == 0) archive.Fail({"no dump of job " + id + " can be packed"});
    if (!archive.failed()) bundle::AddTexts(*selected, packed, symbol_paths_, archive);
    const Result<uint64_t> size = archive.Finish();
    if (!size) return Fail(size.error());
    out.Print("Packed job {} into {}: {}, {}.\n", model::Printable(id), model::Printable(file_),
              model::CountText(packed.dumps, "dump"), model::SizeText(*size));
    if (packed.has_output) out.Write(OutputOption::kNotice);
    return kAnswered;
  }

 private:
  jobs::Query query_;
  OutputOption output_;
  std::string file_;
  std::vector<std::filesystem::path> symbol_paths_;
};

}  // namespace

std::unique_ptr<Command> MakeBundle() { return std::make_unique<Bundle>(); }

}  // namespace uctrace::cli
