#include "daemon/verdicts/judge.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/host/log.h"
#include "daemon/watch/death_watch.h"
#include "model/text.h"
#include "os/credentials.h"
#include "os/message.h"

namespace uctrace::daemon {
namespace {

constexpr std::chrono::minutes kLongestJudging{5};
constexpr size_t kLongestRowText = 512;
constexpr size_t kLongestHostList = 8 << 10;
constexpr size_t kMostJudgeWarnings = 4;

// It is still there after an upgrade has replaced this program.
std::string JudgeProgram() {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  return self.parent_path().parent_path() / "bin/uctrace-ctl";
}

}  // namespace

void Sanitize(model::JobRow& row, uint32_t uid) {
  row.uid = uid;
  row.user = os::EntryOfUser(uid).name;
  for (std::string* text :
       {&row.key, &row.id, &row.program, &row.launcher, &row.ending, &row.site, &row.headline}) {
    *text = model::Printable(text->substr(0, kLongestRowText));
  }
  for (std::string* list : {&row.hosts, &row.culprit_hosts}) {
    *list = model::Printable(list->substr(0, kLongestHostList));
  }
  if (std::ranges::count(model::kVerdicts, row.verdict) == 0) row.verdict = model::kInconclusive;
  row.end_time = std::min(row.end_time, RealTime());  // Or it would never be aged.
}

model::Judgement AskJudge(model::JudgeTask task, const os::User& user, const Config& config,
                          const std::function<bool()>& cancelled) {
  const uint32_t uid = user.credentials.uid;
  task.socket = config.socket;
  task.settings_file = config.settings_file;
  task.authority = config.settings.remote.tls_ca;
  task.port = config.settings.remote.PortToAsk();
  task.sets_comment = config.settings.announce.slurm_comment;
  if (!config.settings.announce.job_output) task.speaker = 0;
  Result<os::Helper> judge =
      os::Helper::Start({.role = model::kJudgeRole, .user = user, .program = JudgeProgram()});
  const Result<std::string> answer = judge
                                         ? judge->Ask(os::Pack(task), model::kLongestJudgeMessage,
                                                      os::Deadline::In(kLongestJudging, cancelled))
                                         : judge.error();
  model::Judgement judgement =
      answer ? os::Unpack<model::Judgement>(*answer).value_or(model::Judgement{})
             : model::Judgement{.warnings = {"its judge: " + answer.error().message}};
  judgement.warnings.resize(cancelled() ? 0
                                        : std::min(judgement.warnings.size(), kMostJudgeWarnings));
  for (const std::string& warning : judgement.warnings) {
    LogRefusal(uid, fmt::format("job {} of uid {}: {}", task.key, uid,
                                warning.substr(0, kLongestRowText)));
  }
  for (model::JobRow& row : judgement.rows) Sanitize(row, uid);
  return judgement;
}

}  // namespace uctrace::daemon
